//! Threads, interruption, and sums whose bits do not depend on the number of threads.
//!
//! Work runs in a pool of our own, never in rayon's global one, which hangs in a forked child. [`join`] and [`map`] are
//! parallel inside that pool and sequential outside it, so small jobs stay on the caller's thread.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result};

/// Below this many CPU cycles, waking a pool costs more than it saves.
pub const WORTH_A_POOL: f64 = 1e6;
const POLL_INTERVAL: Duration = Duration::from_millis(40);

pub struct Workers<'a> {
    pub threads: usize,
    /// Called now and then on the caller's thread; true means stop.
    poll: &'a (dyn Fn() -> bool + Sync),
    stopped: AtomicBool,
    began: Instant,
    polls: AtomicU64,
}

impl<'a> Workers<'a> {
    pub fn new(threads: usize, poll: &'a (dyn Fn() -> bool + Sync)) -> Self {
        Self { threads: threads.max(1), poll, stopped: false.into(), began: Instant::now(), polls: 0.into() }
    }

    pub fn uninterrupted(threads: usize) -> Self {
        Self::new(threads, &|| false)
    }

    /// Runs `job`, which takes about `cycles`, in the pool if that pays.
    pub fn run<T: Send>(&self, cycles: f64, job: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.check()?;
        let pool = (!in_pool() && cycles >= WORTH_A_POOL).then(|| pool(self.threads)).flatten();
        let Some(pool) = pool else { return job() };
        let (sender, receiver) = mpsc::channel();
        let result = pool.in_place_scope(|scope| {
            scope.spawn(move |_| drop(sender.send(job())));
            loop {
                match receiver.recv_timeout(POLL_INTERVAL) {
                    Ok(result) => return result,
                    Err(mpsc::RecvTimeoutError::Timeout) => self.poll_if_due(),
                    Err(mpsc::RecvTimeoutError::Disconnected) => return Err(Error::Interrupted),
                }
            }
        });
        self.check().and(result)
    }

    /// Fails once the caller has asked to stop. Cheap enough for every block.
    pub fn check(&self) -> Result<()> {
        if !in_pool() {
            self.poll_if_due();
        }
        if self.stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    fn poll_if_due(&self) {
        let due = (self.began.elapsed().as_micros() / POLL_INTERVAL.as_micros()) as u64;
        if self.polls.swap(due, Relaxed) < due && !self.stopped.load(Relaxed) && (self.poll)() {
            self.stopped.store(true, Relaxed);
        }
    }
}

fn in_pool() -> bool {
    rayon::current_thread_index().is_some()
}

/// The threads that [`map`] can use from here. No result may depend on it.
pub fn threads() -> usize {
    if in_pool() { rayon::current_num_threads() } else { 1 }
}

/// This process's pool of the given size, or none if threads cannot be started.
fn pool(threads: usize) -> Option<Arc<ThreadPool>> {
    // A parent's pools stay listed in a forked child: dropping one would signal threads that do not exist there.
    static POOLS: Mutex<Vec<(u32, Arc<ThreadPool>)>> = Mutex::new(Vec::new());
    let build = || {
        let builder = ThreadPoolBuilder::new().num_threads(threads).stack_size(8 << 20);
        builder.thread_name(|i| format!("logitfast-{i}")).build().ok().map(Arc::new)
    };
    // Never wait for the lock: a fork may have copied it while another thread held it.
    let Ok(mut pools) = POOLS.try_lock() else { return build() };
    let process = std::process::id();
    if let Some((_, pool)) =
        pools.iter().find(|(owner, pool)| *owner == process && pool.current_num_threads() == threads)
    {
        return Some(pool.clone());
    }
    let pool = build()?;
    pools.push((process, pool.clone()));
    Some(pool)
}

pub fn join<A: Send, B: Send>(a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B + Send) -> (A, B) {
    if in_pool() { rayon::join(a, b) } else { (a(), b()) }
}

/// Applies `f` to each item, keeping their order.
pub fn map<T: Send, R: Send>(items: impl IntoIterator<Item = T>, f: impl Fn(T) -> R + Sync + Send) -> Vec<R> {
    let items = items.into_iter();
    if items.size_hint().1.is_none_or(|most| most > 1) && in_pool() {
        items.collect::<Vec<_>>().into_par_iter().with_max_len(1).map(f).collect()
    } else {
        items.map(f).collect()
    }
}

/// Sums of disjoint sets of rows.
pub trait Merge: Send {
    fn merge(&mut self, other: Self);
}

/// Cuts `items` into `tasks` runs and merges their results along a fixed tree. The earliest run's error wins.
pub fn reduce<T: Merge>(
    items: Range<usize>,
    tasks: usize,
    run: &(impl Fn(Range<usize>) -> Result<T> + Sync),
) -> Result<T> {
    if tasks <= 1 || items.len() <= 1 {
        return run(items);
    }
    let middle = items.start + items.len() * (tasks / 2) / tasks;
    let (left, right) =
        join(|| reduce(items.start..middle, tasks / 2, run), || reduce(middle..items.end, tasks - tasks / 2, run));
    let mut sums = left?;
    sums.merge(right?);
    Ok(sums)
}

/// `to += from`, in parallel if they are long.
pub fn add(to: &mut [f64], from: &[f64]) {
    const PIECE: usize = 1 << 17;
    let add = |(to, from): (&mut [f64], &[f64])| {
        for (a, b) in to.iter_mut().zip(from) {
            *a += b;
        }
    };
    if to.len() <= PIECE {
        add((to, from));
    } else {
        map(to.chunks_mut(PIECE).zip(from.chunks(PIECE)), add);
    }
}

impl Merge for Vec<f64> {
    fn merge(&mut self, other: Self) {
        add(self, &other);
    }
}

impl<T: Merge> Merge for Option<T> {
    fn merge(&mut self, other: Self) {
        match (self.as_mut(), other) {
            (Some(sums), Some(other)) => sums.merge(other),
            (None, other) => *self = other,
            (Some(_), None) => {}
        }
    }
}
