//! Keys and values as they travel between members.

use larder_engine::{Key, LargeValue, MapSettings, SMALL_VALUE_BYTES_MAX, Value};
use postcard::{from_bytes, to_stdvec};

use crate::peer::{Peer, SPREAD};

#[test]
fn a_value_is_large_by_its_length_alone() {
    for bytes in [0, SMALL_VALUE_BYTES_MAX, SMALL_VALUE_BYTES_MAX + 1] {
        let (plain, is_large) = (vec![7; bytes], bytes > SMALL_VALUE_BYTES_MAX);
        let sent = to_stdvec(&Value::from(&plain[..])).unwrap();
        let value: Value = from_bytes(&sent).unwrap();
        assert_eq!(matches!(value, Value::Large(_)), is_large);
        assert_eq!(value.into_bytes().unwrap(), plain);
        assert_eq!(from_bytes::<LargeValue>(&sent).is_ok(), is_large);
    }
}

#[test]
fn a_key_keeps_its_partition_unless_no_map_could_have_it() {
    let map = Peer::new(MapSettings::default()).maps[SPREAD];
    let key = map.key_in(3, b"jam");
    assert_eq!(from_bytes(&to_stdvec(&key).unwrap()), Ok(key));

    for (partition, is_valid) in [(4095_u16, true), (4096, false)] {
        let forged = to_stdvec(&("jam", map.number(), partition, 0_u32)).unwrap();
        assert_eq!(from_bytes::<Key>(&forged).is_ok(), is_valid);
    }
}
