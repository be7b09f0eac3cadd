//! Histories written by hand, to show that the checker passes the good and names the bad.

use larder_sim::cluster::Answer::{Done, Flag, Number, Refused, Unknown};
use larder_sim::cluster::Request::{Add, Append, Clear, Delete, Get, Replace};
use larder_sim::cluster::{Answer, History, Invariant, Request, Space, millis};

const ABSENT: Answer = Answer::Value(None);

/// When it was asked and answered, in milliseconds.
type Call = (u64, u64, Request, Answer);

fn set(value: &str) -> Request {
    Request::Set(value.into())
}

fn claim(value: &str) -> Request {
    Request::PutIfAbsent(value.into())
}

fn is(value: &str) -> Answer {
    Answer::value(value)
}

fn judge(mut history: History, calls: &[Call]) -> Option<Invariant> {
    let key = Space::Cache.key("jam");
    for (asked, answered, request, answer) in calls.iter().cloned() {
        let key = (request != Clear).then_some(&key);
        let ticket = history.ask(key, request, millis(asked));
        history.answer(ticket, answer, millis(answered));
    }
    history.check().err().map(|violation| violation.invariant)
}

fn verdict(calls: &[Call]) -> Option<Invariant> {
    judge(History::default(), calls)
}

#[test]
fn overlapping_writes_take_either_order_but_only_one() {
    let mut calls = vec![
        (0, 5, set("plum"), Done),
        (1, 4, set("fig"), Done),
        (6, 7, Get, is("plum")),
    ];
    assert_eq!(verdict(&calls), None);
    calls.extend([(8, 9, Get, is("fig")), (10, 11, Get, is("plum"))]);
    assert_eq!(verdict(&calls), Some(Invariant::Linearizable));
}

#[test]
fn a_stale_read_is_caught_in_a_long_history() {
    let add = |count: u64| (10 * count, 10 * count + 1, Add(1), Number(count as i64));
    let mut calls: Vec<_> = (1..40).map(add).collect();
    assert_eq!(verdict(&calls), None);
    calls.push((205, 206, Get, is("19")));
    assert_eq!(verdict(&calls), Some(Invariant::Linearizable));
}

#[test]
fn a_lost_write_and_a_revived_key_are_caught() {
    let written = (0, 1, set("plum"), Done);
    assert_eq!(
        verdict(&[written.clone(), (2, 3, Get, ABSENT)]),
        Some(Invariant::Durable)
    );
    let revived = [written, (2, 3, Delete, Flag(true)), (4, 5, Get, is("plum"))];
    assert_eq!(verdict(&revived), Some(Invariant::Durable));
}

#[test]
fn an_unknown_write_may_land_late_but_a_refused_one_never() {
    let calls = |answer| {
        [
            (0, 1, set("plum"), answer),
            (2, 3, Get, ABSENT),
            (4, 5, Get, is("plum")),
        ]
    };
    assert_eq!(verdict(&calls(Unknown)), None);
    let refused = Refused("CLUSTERDOWN".into());
    assert_eq!(verdict(&calls(refused)), Some(Invariant::Linearizable));
}

#[test]
fn an_identifier_is_let_through_exactly_once() {
    assert_eq!(
        verdict(&[(0, 3, claim("a"), is("b")), (1, 2, claim("b"), ABSENT)]),
        None
    );
    assert!(verdict(&[(0, 3, claim("a"), ABSENT), (1, 2, claim("b"), ABSENT)]).is_some());
    assert_eq!(
        verdict(&[(0, 1, claim("a"), is("a"))]),
        Some(Invariant::RepliesMatch)
    );
}

#[test]
fn an_edit_applied_twice_is_caught() {
    let appended = [
        (0, 1, Append("<1>".into()), Unknown),
        (2, 3, Get, is("<1><1>")),
    ];
    assert_eq!(verdict(&appended), Some(Invariant::RepliesMatch));
    assert_eq!(
        verdict(&[(0, 1, Add(4), Number(8))]),
        Some(Invariant::Linearizable)
    );
}

#[test]
fn of_two_replacements_one_loses() {
    let replace = |new: &str| Replace {
        read: None,
        new: new.into(),
    };
    let calls = |won| {
        [
            (0, 3, replace("plum"), Flag(true)),
            (1, 2, replace("fig"), Flag(won)),
        ]
    };
    assert_eq!(verdict(&calls(false)), None);
    assert!(verdict(&calls(true)).is_some());
}

#[test]
fn a_value_that_nobody_sent_is_damage() {
    let calls = [(0, 1, set("plum"), Done), (2, 3, Get, is("plun"))];
    assert_eq!(verdict(&calls), Some(Invariant::DamageNeverServed));
}

#[test]
fn a_key_expires_on_time_and_for_good() {
    let written = || (0, 1, Request::SetFor("plum".into(), millis(100)), Done);
    assert_eq!(
        verdict(&[
            written(),
            (90, 91, Get, is("plum")),
            (110, 111, Get, ABSENT)
        ]),
        None
    );
    assert!(verdict(&[written(), (50, 51, Get, ABSENT)]).is_some());
    assert!(verdict(&[written(), (150, 151, Get, is("plum"))]).is_some());

    let skewed = || {
        let mut history = History::default();
        history.skew = millis(1000);
        history
    };
    assert_eq!(judge(skewed(), &[written(), (50, 51, Get, ABSENT)]), None);
    let returns = [written(), (50, 51, Get, ABSENT), (60, 61, Get, is("plum"))];
    assert!(judge(skewed(), &returns).is_some());
}

#[test]
fn clearing_a_map_reaches_its_keys() {
    let calls = |answer| {
        [
            (0, 1, set("plum"), Done),
            (2, 3, Clear, Done),
            (4, 5, Get, answer),
        ]
    };
    assert_eq!(verdict(&calls(ABSENT)), None);
    assert_eq!(verdict(&calls(is("plum"))), Some(Invariant::Durable));
}

#[test]
fn relaxed_durability_loses_only_what_no_copy_had_synced() {
    let cut = |members: &[usize]| {
        let mut history = History::default();
        history.losses.see_in_sync(vec![0, 1]);
        for &member in members {
            history.losses.expose(member, millis(1000), millis(2000));
        }
        history
    };
    let writes = [(0, 1, set("plum"), Done), (1500, 1501, set("fig"), Done)];
    let then = |reads: &[Call]| [&writes, reads].concat();
    let undone = then(&[(3000, 3001, Get, is("plum"))]);
    assert_eq!(judge(cut(&[0, 1]), &undone), None);
    assert_eq!(judge(cut(&[0]), &undone), Some(Invariant::Durable));

    let too_early = then(&[(1600, 1601, Get, is("plum"))]);
    let too_much = then(&[(3000, 3001, Get, ABSENT)]);
    let too_late = then(&[(3000, 3001, Get, is("fig")), (3002, 3003, Get, is("plum"))]);
    for calls in [too_early, too_much, too_late] {
        assert_eq!(judge(cut(&[0, 1]), &calls), Some(Invariant::Durable));
    }
}

#[test]
fn subscribers_hear_one_order_and_nothing_twice() {
    let hear = |subscribers: &[&[&str]]| {
        let mut history = History::default();
        ["a", "b", "c"]
            .iter()
            .for_each(|message| history.topic.publish(message));
        for messages in subscribers {
            let subscription = history.topic.subscribe();
            for &message in *messages {
                history.topic.hear(subscription, message.into());
            }
        }
        history.check().is_ok()
    };
    assert!(hear(&[&["b", "a", "c"], &["b", "c"]]));
    assert!(!hear(&[&["b", "a", "c"], &["c", "b"]]));
    assert!(!hear(&[&["a", "a"]]));
    assert!(!hear(&[&["d"]]));
}
