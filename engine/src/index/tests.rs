use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[derive(Debug, Clone)]
enum Step {
    Insert { partition: u16, hash: u32 },
    Remove(prop::sample::Index),
    Set(prop::sample::Index, Column, u64),
    Lead { partition: u16, leads: bool },
    Clear { partition: u16 },
}

/// Hashes that collide, crowd one end of a leaf, or spread evenly.
fn hash() -> impl Strategy<Value = u32> {
    prop_oneof![
        0..4_u32,
        u32::MAX - 4..=u32::MAX,
        any::<u32>(),
        any::<u32>(),
        any::<u32>()
    ]
}

fn steps(inserts: u32, removals: u32) -> impl Strategy<Value = Vec<Step>> {
    let column = prop::sample::select(&Column::ALL[..]);
    let number = prop_oneof![0..1000_u64, Just(UNSET)];
    let step = prop_oneof![
        10 * inserts => (0..2_u16, hash()).prop_map(|(partition, hash)| Step::Insert { partition, hash }),
        10 * removals => any::<prop::sample::Index>().prop_map(Step::Remove),
        40 => (any::<prop::sample::Index>(), column, number).prop_map(|(a, b, c)| Step::Set(a, b, c)),
        4 => (0..2_u16, any::<bool>()).prop_map(|(partition, leads)| Step::Lead { partition, leads }),
        1 => (0..8_u16).prop_map(|partition| Step::Clear { partition }),
    ];
    prop::collection::vec(step, 0..900)
}

fn walk(index: &Index) -> Vec<(u16, Row)> {
    let (mut rows, mut cursor) = (Vec::new(), Cursor::default());
    while let Some(stretch) = index.stretch(cursor) {
        rows.extend(stretch.rows.map(|row| (stretch.partition, row)));
        cursor = stretch.next;
    }
    rows
}

fn number_in(row: &mut Row, column: Column) -> &mut u64 {
    match column {
        Column::Rank => &mut row.rank,
        Column::Deadline => &mut row.deadline,
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_index_agrees_with_a_list_as_it_grows_and_shrinks(
        growing in steps(6, 1),
        shrinking in steps(1, 6),
    ) {
        let mut index = Index::default();
        index.lead_none();
        let mut led = [false; 2];
        let mut list: Vec<(u16, Row)> = Vec::new();
        let find = |index: &Index, (partition, row): (u16, Row)| {
            index.pointing_to(partition, row.hash, row.place.position(0)).unwrap()
        };
        for (position, step) in (0..).zip(growing.into_iter().chain(shrinking)) {
            match step {
                Step::Insert { partition, hash } => {
                    let place = Place::new(position, 30);
                    index.insert(partition, hash, place);
                    list.push((partition, Row::new(hash, place)));
                }
                Step::Lead { partition, leads } => {
                    index.set_leading(partition, leads);
                    led[usize::from(partition)] = leads;
                }
                Step::Clear { partition } => {
                    index.clear_partition(partition);
                    list.retain(|entry| entry.0 != partition);
                }
                _ if list.is_empty() => {}
                Step::Remove(which) => {
                    let at = find(&index, list.swap_remove(which.index(list.len())));
                    index.remove(at);
                }
                Step::Set(which, column, number) => {
                    let entry = which.get_mut(&mut list);
                    index.set(find(&index, *entry), column, number);
                    *number_in(&mut entry.1, column) = number;
                }
            }
            let mut led_rows = list.clone();
            led_rows.retain(|entry| led[usize::from(entry.0)]);
            prop_assert_eq!(index.led().len, led_rows.len() as u64);
            for column in Column::ALL {
                let least = led_rows.iter_mut().map(|(_, row)| *number_in(row, column)).min();
                let found = index.least(column).map(|at| index.get(at, column));
                prop_assert_eq!(found, least.filter(|&number| number != UNSET));
            }
            if position % 64 == 0 {
                let mut walked = walk(&index);
                prop_assert!(walked.is_sorted_by_key(|(partition, row)| (*partition, row.hash)));
                walked.sort_by_key(|(_, row)| row.place.0);
                list.sort_by_key(|(_, row)| row.place.0);
                prop_assert_eq!(&walked, &list);
                prop_assert_eq!(index.bytes(), 30 * index.len());
                prop_assert_eq!(index.led().bytes, 30 * index.led().len);
                for (partition, half) in [0, 1].into_iter().zip(HashRange::ALL.halves()) {
                    let rows = list.iter().filter(|entry| entry.0 == partition);
                    prop_assert_eq!(index.len_within(Some(partition)), rows.clone().count() as u64);
                    let within = rows.filter(|(_, row)| half.contains(row.hash));
                    prop_assert_eq!(index.places_within(partition, half).len(), within.count());
                }
            }
        }
    }
}
