use crate::common::fair_share::Stride;
use crate::common::tenants::Tenants;

#[test]
fn tenant_is_forgotten_with_its_last_work_but_keeps_its_weight() {
    let mut tenants = Tenants::<u32>::default();
    tenants.set_weight(7, 3).unwrap();
    let id = tenants.join(7).unwrap();
    assert_eq!(tenants.join(7).unwrap(), id);
    tenants[id] = 42;
    tenants.leave(id);
    assert_eq!((tenants.len(), tenants[id]), (1, 42));
    tenants.leave(id);
    assert!(tenants.is_empty());
    let id = tenants.join(7).unwrap();
    assert_eq!((tenants[id], tenants.stride(id)), (0, Stride::of_weight(3)));
}

#[test]
fn full_queue_settles_at_the_weights_and_stays_there() {
    let mut tenants = Tenants::<()>::default();
    let ids = [1, 2, 3].map(|key| tenants.join(key).unwrap());
    tenants.set_waiting(ids[0], 60);
    tenants.set_weight(2, 2).unwrap();
    tenants.set_weight(3, 3).unwrap();
    let mut moves = 0;
    for newcomer in ids.into_iter().cycle().take(600) {
        if let Some(largest) = tenants.largest_above(newcomer) {
            tenants.set_waiting(largest, tenants.waiting(largest) - 1);
            tenants.set_waiting(newcomer, tenants.waiting(newcomer) + 1);
            moves += 1;
        }
    }
    let places = ids.map(|id| tenants.waiting(id));
    assert!(places.iter().zip([10, 20, 30]).all(|(&got, fair)| got.abs_diff(fair) <= 1));
    assert!(moves <= 60, "{moves} moves led to {places:?}");
}
