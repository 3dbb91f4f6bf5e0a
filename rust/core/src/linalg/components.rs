//! The strongly connected components of a directed graph, by Tarjan's algorithm (1972) without recursion.

use std::collections::BTreeMap;

const UNKNOWN: u32 = u32::MAX;

/// A number for each of the `nodes`, which two share exactly if each can reach the other. It is that of the least node
/// in the component, and so does not depend on the order of the edges.
pub fn strong_components(nodes: usize, edges: &[[u32; 2]]) -> Vec<u32> {
    // The edges that leave a node are a linked list.
    let mut next_edge = vec![UNKNOWN; nodes];
    let mut sibling = Vec::with_capacity(edges.len());
    for (edge, [from, _]) in (0..).zip(edges) {
        sibling.push(std::mem::replace(&mut next_edge[*from as usize], edge));
    }

    let mut components = vec![UNKNOWN; nodes];
    // Each node's place in `open` when it was entered, and the least such place that it can reach.
    let mut places = vec![UNKNOWN; nodes];
    let mut lowest = vec![UNKNOWN; nodes];
    let mut open: Vec<u32> = Vec::new();
    let mut path = Vec::new();
    for root in 0..nodes {
        if places[root] == UNKNOWN {
            path.push(root);
        }
        while let Some(&node) = path.last() {
            if places[node] == UNKNOWN {
                places[node] = open.len() as u32;
                lowest[node] = places[node];
                open.push(node as u32);
            }
            let edge = next_edge[node];
            if edge != UNKNOWN {
                let target = edges[edge as usize][1] as usize;
                if places[target] == UNKNOWN {
                    path.push(target);
                    continue;
                }
                if components[target] == UNKNOWN {
                    lowest[node] = lowest[node].min(lowest[target]);
                }
                next_edge[node] = sibling[edge as usize];
                continue;
            }
            path.pop();
            if lowest[node] == places[node] {
                let first = places[node] as usize;
                let least = open[first..].iter().fold(UNKNOWN, |least, &member| least.min(member));
                for member in open.drain(first..) {
                    components[member as usize] = least;
                }
            }
        }
    }
    components
}

/// The places of the readers, in groups that share no column. Each of the `reads` lists one reader's, out of `columns`.
pub fn sharing(reads: impl ExactSizeIterator<Item = impl Iterator<Item = usize>>, columns: usize) -> Vec<Vec<usize>> {
    let readers = reads.len();
    let mut first_readers = vec![None; columns];
    let mut edges = Vec::new();
    for (place, read) in (0..).zip(reads) {
        for column in read {
            let first = *first_readers[column].get_or_insert(place);
            edges.extend([[first, place], [place, first]]);
        }
    }
    let mut groups: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
    for (place, component) in strong_components(readers, &edges).into_iter().enumerate() {
        groups.entry(component).or_default().push(place);
    }
    groups.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::strong_components;
    use crate::kernel::inspect::mix;

    #[test]
    fn components_are_the_sets_that_reach_each_other() {
        const NODES: usize = 12;
        for seed in 0..200 {
            let node = |k: u64| (mix(1000 * seed + k) % NODES as u64) as u32;
            let edges: Vec<[u32; 2]> = (0..seed % 30).map(|k| [node(2 * k), node(2 * k + 1)]).collect();
            let mut reaches: [[bool; NODES]; NODES] = std::array::from_fn(|a| std::array::from_fn(|b| a == b));
            for _ in 0..NODES {
                for row in &mut reaches {
                    for &[from, to] in &edges {
                        row[to as usize] |= row[from as usize];
                    }
                }
            }
            let least = |a: usize| (0..NODES).position(|b| reaches[a][b] && reaches[b][a]).unwrap() as u32;
            assert_eq!(strong_components(NODES, &edges), (0..NODES).map(least).collect::<Vec<_>>());
        }
    }
}
