//! Fetches the next block from memory while the kernels work on this one.
//!
//! A block is a short run of each of many columns, which the processor's prefetcher follows badly. Asking for all the
//! runs at once does not help, since a prefetch that finds the queue full is dropped. So each loop over rows says how
//! much work it is, and is handed that share of the runs, to fetch a cache line at a time as it goes. The total work is
//! taken from the last block.

use std::cell::Cell;

/// Some memory, measured in `f64`. It is only a hint, and need not be valid.
#[derive(Clone, Copy)]
pub struct MemorySpan {
    pub start: *const f64,
    pub len: usize,
}

// SAFETY: nothing is read through the pointer.
unsafe impl Send for MemorySpan {}

impl MemorySpan {
    pub fn of_bytes<T>(start: *const T, bytes: usize) -> Self {
        Self { start: start.cast(), len: bytes.div_ceil(size_of::<f64>()) }
    }
}

impl<T> From<&[T]> for MemorySpan {
    fn from(values: &[T]) -> Self {
        Self::of_bytes(values.as_ptr(), size_of_val(values))
    }
}

pub(super) const CACHE_LINE: usize = 64;
/// The bits after the point in a length.
const FRACTION: u32 = 16;
/// More cache lines a cycle than any loop fetches. It is the rate in a first block, whose work is not yet known.
const FASTEST: usize = 8;
/// Runs are cut at multiples of the rows in a wide block.
const MIN_CUT: usize = 256;

#[derive(Default)]
pub struct Prefetcher {
    /// What is left of each run.
    runs: Vec<Cell<MemorySpan>>,
    next: Cell<usize>,
    /// The length that is owed for a unit of work, and for the work so far.
    rate: usize,
    owed: Cell<isize>,
    work: Cell<usize>,
    rows: usize,
}

impl Prefetcher {
    /// Begins a block of so many `rows`, and has `list` push the runs to fetch meanwhile.
    #[inline]
    pub fn renew(&mut self, rows: usize, list: impl FnOnce(&mut Self)) {
        self.runs.clear();
        list(self);
        let len: usize = self.runs.iter().map(|run| run.get().len).sum();
        let work = self.work.take() * rows / self.rows.max(1);
        self.rows = rows;
        self.rate = ((len << FRACTION) / work.max(1)).min(FASTEST << FRACTION);
        self.next.set(0);
        self.owed.set(0);
    }

    #[inline]
    pub fn push(&mut self, run: MemorySpan) {
        self.runs.push(run.into());
    }

    /// Hands over the runs that are owed for some `work`, which another thread may do. Work is counted as in
    /// [`Self::share`], as rows times cycles.
    pub fn split_off(&self, work: usize) -> Self {
        self.work.set(self.work.get() + work);
        let mut owed = self.owed.get() + (work * self.rate) as isize;
        let mut runs = Vec::new();
        while let Some(run) = self.runs.get(self.next.get()).filter(|_| owed > 0) {
            // A long run, as of a row-major matrix, is cut.
            let MemorySpan { start, len: left } = run.get();
            let len = left.min((owed as usize >> FRACTION).next_multiple_of(MIN_CUT).max(MIN_CUT));
            runs.push(MemorySpan { start, len }.into());
            run.set(MemorySpan { start: start.wrapping_add(len), len: left - len });
            self.next.set(self.next.get() + usize::from(len == left));
            owed -= (len << FRACTION) as isize;
        }
        self.owed.set(owed);
        Self { runs, rate: self.rate, ..Self::default() }
    }

    /// The share of a loop over `rows`, which takes about so many `cycles` for each vector of them and can fetch `N`
    /// lines meanwhile. Where less is due, the loop prefetches `idle`, which should be memory that it reads anyway.
    #[inline(always)]
    pub fn share<const N: usize>(&self, rows: usize, cycles: usize, idle: *const f64) -> Share<N> {
        self.work.set(self.work.get() + rows * cycles);
        let mut owed = self.owed.get() + (rows * cycles * self.rate) as isize;
        let mut starts = [idle; N];
        for start in &mut starts {
            let Some(run) = self.runs.get(self.next.get()).filter(|_| owed > 0) else { break };
            let left = run.get().len;
            *start = run.get().start;
            run.set(MemorySpan { start: start.wrapping_add(rows), len: left.wrapping_sub(rows) });
            self.next.set(self.next.get() + usize::from(left <= rows));
            owed -= (left.min(rows) << FRACTION) as isize;
        }
        self.owed.set(owed);
        Share(starts)
    }
}

#[derive(Clone, Copy)]
pub struct Share<const N: usize>(pub(super) [*const f64; N]);

impl<const N: usize> Share<N> {
    /// To be called at each vector of the loop's rows.
    #[inline(always)]
    pub fn fetch(self, at: usize) {
        for start in self.0 {
            prefetch(start.wrapping_add(at));
        }
    }
}

/// Prefetches `len` bytes at once.
#[inline]
pub fn prefetch_bytes<T>(start: *const T, len: usize) {
    for at in (0..len).step_by(CACHE_LINE) {
        prefetch(start.wrapping_byte_add(at));
    }
}

#[inline(always)]
pub(super) fn prefetch<T>(address: *const T) {
    prefetch_to::<T, true>(address);
}

/// Fetches only as far as an outer cache, where more requests can wait at once.
#[inline(always)]
pub(super) fn prefetch_far<T>(address: *const T) {
    prefetch_to::<T, false>(address);
}

#[inline(always)]
#[allow(unused_variables)]
fn prefetch_to<T, const NEAR: bool>(address: *const T) {
    // SAFETY: a prefetch reads nothing and cannot fault, and every x86-64 processor has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T2, _mm_prefetch};
        if NEAR { _mm_prefetch::<_MM_HINT_T0>(address.cast()) } else { _mm_prefetch::<_MM_HINT_T2>(address.cast()) }
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        if NEAR {
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        } else {
            std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        }
    }
}
