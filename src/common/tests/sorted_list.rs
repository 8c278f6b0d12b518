use crate::common::arena::Arena;
use crate::common::linked_list::Links;
use crate::common::sorted_list::{SortedList, sorted_by};

pub struct Item(u64, Links);

sorted_by!(ByValue for Item: 1, u64 = |item| item.0);

#[test]
fn list_stays_sorted_under_random_changes() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut items, mut list) = (Arena::default(), SortedList::<_, ByValue>::default());
    let mut listed = Vec::new();
    for step in 0..20_000 {
        if listed.is_empty() || random.u8(..) < if step < 10_000 { 160 } else { 100 } {
            let slot = items.insert(Item(random.u64(..), Links::default()));
            list.insert(&mut items, slot);
            listed.push(slot);
        } else {
            let slot = listed.swap_remove(random.usize(..listed.len()));
            list.remove(&mut items, slot);
            items.free(slot);
        }
        if step % 100 == 0 {
            listed.sort_by_key(|&slot| items[slot].0);
            assert_eq!(list.iter(&items).collect::<Vec<_>>(), listed);
            assert!(listed.len() < 500 || list.index.len() > listed.len() / 32);
        }
    }
}
