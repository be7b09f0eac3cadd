//! What happens to files at rest.

use super::SimDisk;

/// One piece of damage to a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Harm {
    FlipBit {
        offset: u64,
        bit: u8,
    },
    /// The file's latest synced write never happened.
    LoseWrite,
    /// Bytes meant for somewhere else land here.
    Overwrite {
        offset: u64,
        bytes: Vec<u8>,
    },
    /// The sector at this offset cannot be read by the next process.
    Unreadable {
        offset: u64,
    },
    Truncate {
        bytes: u64,
    },
    Remove,
}

impl SimDisk {
    /// Damages a file, on the disk and in the cache.
    pub fn harm(&self, name: &str, harm: &Harm) {
        let mut state = self.state();
        let sector_bytes = state.sector_bytes;
        let inode = state.named(name);
        let event = match *harm {
            Harm::FlipBit { offset, bit } => {
                let flipped = inode.contents()[offset as usize] ^ 1 << bit;
                inode.spoil(offset as usize, &[flipped]);
                "bit flipped"
            }
            Harm::LoseWrite => {
                inode.lose_last_write();
                "synced write lost"
            }
            Harm::Overwrite { offset, ref bytes } => {
                inode.spoil(offset as usize, bytes);
                "write misplaced"
            }
            Harm::Unreadable { offset } => {
                let start = offset as usize / sector_bytes * sector_bytes;
                inode.make_unreadable(start..start + sector_bytes);
                "sector unreadable"
            }
            Harm::Truncate { bytes } => {
                inode.truncate(bytes as usize);
                "file truncated"
            }
            Harm::Remove => {
                let id = state.names.current()[name];
                state.names.remove(id);
                state.names.sync();
                "file removed"
            }
        };
        state.tally.note(event);
    }

    /// Does one harm of any kind to any file, and says what it did. Some file must have bytes.
    pub fn harm_at_random(&self) -> (String, Harm) {
        let mut files = self.files();
        files.retain(|(_, bytes)| *bytes > 0);
        let mut state = self.state();
        let (name, len) = state.random.pick(&files);
        let (offset, sector_bytes) = (state.random.within(0..len), state.sector_bytes);
        let harm = match state.random.below(8) {
            0 => Harm::LoseWrite,
            1 => {
                let (source, _) = state.random.pick(&files);
                let source = state.named(&source).contents();
                let sectors: Vec<_> = source.chunks(sector_bytes).collect();
                let bytes = state.random.pick(&sectors).into();
                Harm::Overwrite {
                    offset: offset - offset % sector_bytes as u64,
                    bytes,
                }
            }
            2 => Harm::Unreadable { offset },
            3 => Harm::Truncate { bytes: offset },
            4 => Harm::Remove,
            _ => Harm::FlipBit {
                offset,
                bit: state.random.below(8) as u8,
            },
        };
        drop(state);
        self.harm(&name, &harm);
        (name, harm)
    }
}
