//! Fetching memory before it is needed.

const LINES_MAX: usize = 128;
const LINE_BYTES: usize = 64;

/// Cache lines to ask for together. A prefetch holds up what follows it until its page is found,
/// which under a hypervisor takes as long as the miss itself. Only in a tight loop do those
/// searches overlap, so addresses are gathered first.
pub struct Prefetch {
    lines: [*const u8; LINES_MAX],
    len: usize,
}

impl Prefetch {
    /// Asks for the lines that `gather` adds.
    #[inline]
    pub fn together(gather: impl FnOnce(&mut Self)) {
        let mut prefetch = Self {
            lines: [std::ptr::null(); LINES_MAX],
            len: 0,
        };
        gather(&mut prefetch);
        prefetch.issue();
    }

    #[inline]
    pub fn add<T>(&mut self, address: *const T) {
        if self.len == LINES_MAX {
            self.issue();
        }
        self.lines[self.len] = address.cast();
        self.len += 1;
    }

    /// As many lines for any alignment, so that the processor can predict the loop.
    #[inline]
    pub fn add_bytes(&mut self, start: *const u8, len: usize) {
        (0..len)
            .step_by(LINE_BYTES)
            .for_each(|offset| self.add(start.wrapping_add(offset)));
        self.add(start.wrapping_add(len - 1));
    }

    fn issue(&mut self) {
        self.lines[..self.len].iter().copied().for_each(prefetch);
        self.len = 0;
    }
}

/// Asks the processor for one cache line, while other work goes on.
#[inline]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is only a hint. It never faults, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
