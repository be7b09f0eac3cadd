//! Flipped bits in a member's files. A member that runs sees them at once, through its mappings.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use larder_sim::Random;
use memchr::memmem;

use crate::say;

/// Flips a bit of each of these values, wherever the files hold it.
pub fn spoil_values(data: &Path, values: &[Vec<u8>], random: &mut Random) -> io::Result<()> {
    for path in files(data)? {
        let Some((file, bytes)) = open(&path)? else {
            continue;
        };
        for value in values {
            for start in memmem::find_iter(&bytes, value) {
                flip(&file, &bytes, start + random.below(value.len()), random)?;
            }
        }
    }
    Ok(())
}

/// Flips one bit of any file. It avoids zeros, most of which are space that is not in use.
pub fn spoil_any_byte(data: &Path, random: &mut Random) -> io::Result<()> {
    let (segments, others): (Vec<_>, _) = (files(data)?.into_iter())
        .partition(|path| path.extension().is_some_and(|it| it == "segment"));
    let paths = random.pick(&[segments, others]);
    let path = random.pick(&paths);
    let Some((file, bytes)) = open(&path)? else {
        return Ok(());
    };
    let used = Vec::from_iter((0..bytes.len()).filter(|&offset| bytes[offset] != 0));
    if used.is_empty() {
        return Ok(());
    }
    let offset = random.pick(&used);
    say(format!("  at byte {offset} of {}", path.display()));
    flip(&file, &bytes, offset, random)
}

fn files(data: &Path) -> io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(data)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// `None` if the member has just renamed or removed it.
fn open(path: &Path) -> io::Result<Option<(File, Vec<u8>)>> {
    let mut file = match File::options().read(true).write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other?,
    };
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(Some((file, bytes)))
}

fn flip(file: &File, bytes: &[u8], offset: usize, random: &mut Random) -> io::Result<()> {
    file.write_all_at(&[bytes[offset] ^ 1 << random.below(8)], offset as u64)
}
