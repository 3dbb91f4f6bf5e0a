//! Conversions of other people's memory.

use super::*;

/// The columns of a row-major matrix.
fn strided_columns<T: Send + Sync + 'static>(cells: Vec<T>, width: usize, scalar: Scalar) -> Vec<Strided> {
    let start = cells.as_ptr();
    let rows = cells.len() / width;
    let owner = Arc::new(cells);
    let stride = (width * size_of::<T>()) as isize;
    // SAFETY: the owner holds `rows` rows of `width` values.
    (0..width).map(|j| unsafe { Strided::new(start.add(j).cast(), rows, stride, scalar, owner.clone()) }).collect()
}

#[test]
fn reading_any_type_and_stride() {
    for_each_length(|len| {
        for width in [1, 3, 8, 13] {
            let cells = || 0..((len + 2) * width) as u16;
            let matrices = [
                strided_columns(cells().map(f64::from).collect(), width, Scalar::F64),
                strided_columns(cells().map(f32::from).collect(), width, Scalar::F32),
                strided_columns(cells().map(i64::from).collect(), width, Scalar::I64),
                strided_columns(cells().collect(), width, Scalar::U16),
            ];
            for columns in &matrices {
                let mut reals = vec![0.0; len];
                let mut integers = vec![0; len];
                let last = &columns[width - 1];
                last.read(2, &mut reals);
                last.read_integers(2, &mut integers);
                for i in 0..len {
                    assert_eq!((reals[i], integers[i] as usize), (integers[i] as f64, (i + 3) * width - 1));
                }
            }
            for columns in &matrices[..2] {
                let mut run = RowMajor::new(&columns[0]);
                let mut out = panel(len, width + 1);
                for column in &columns[1..] {
                    run.push(column);
                }
                run.read(2..len + 2, &mut out, 1);
                for at in 0..len * width {
                    assert_eq!(out.column(1 + at % width)[at / width], (at + 2 * width) as f64);
                }
            }
        }
    });
}

#[test]
fn the_next_block_is_shared_out_in_order_and_by_work() {
    let memory = vec![0.0; 1024];
    let idle = [0.0];
    let mut prefetcher = Prefetcher::default();
    let mut block = || {
        prefetcher.renew(64, |prefetcher| {
            for run in [&memory[..256], &memory[512..576]] {
                prefetcher.push(run.into());
            }
        });
        let row = |start: *const f64| memory.iter().position(|x| std::ptr::eq(x, start));
        [1, 1, 4, 1, 3].map(|cycles| prefetcher.share::<2>(64, cycles, idle.as_ptr()).0.map(row))
    };
    block();
    let shares = [[Some(0), None], [None; 2], [Some(64), Some(128)], [Some(192), None], [Some(512), None]];
    assert_eq!(block(), shares);
}

#[test]
fn a_part_of_the_next_block_is_split_off_by_work() {
    let memory = vec![0.0; 1024];
    let idle = [0.0];
    let row = |start: *const f64| memory.iter().position(|x| std::ptr::eq(x, start));
    let mut prefetcher = Prefetcher::default();
    let mut block = || {
        prefetcher.renew(256, |prefetcher| prefetcher.push(memory[..].into()));
        [1, 3].map(|cycles| prefetcher.split_off(256 * cycles).share::<4>(256, cycles, idle.as_ptr()).0.map(row))
    };
    block();
    assert_eq!(block(), [[Some(0), None, None, None], [Some(256), Some(512), Some(768), None]]);
}
