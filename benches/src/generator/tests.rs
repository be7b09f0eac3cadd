//! The whole generator, against a server that answers from a recording.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener};
use std::thread;

use super::*;

/// Sends three pipelined SETs to a server that answers with `replies`.
fn three_writes_answered(replies: &'static str, hang_up: bool) -> Result<Measurement, String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let target = Target {
        protocol: Protocol::Redis,
        port: listener.local_addr().unwrap().port(),
        pids: Vec::new(),
    };
    thread::spawn(move || {
        let (mut stream, _) = listener.accept()?;
        stream.read_exact(&mut [0])?;
        stream.write_all(replies.as_bytes())?;
        if hang_up {
            stream.shutdown(Shutdown::Write)?;
        }
        io::copy(&mut stream, &mut io::sink())
    });
    let load = Load {
        connections: 1,
        ..Load::fill(3, 64, 1)
    };
    run(&target, &load).map_err(|error| format!("{error:#}"))
}

fn failure(replies: &'static str, hang_up: bool) -> String {
    let outcome = three_writes_answered(replies, hang_up);
    outcome.err().expect("the load should have failed")
}

#[test]
fn right_replies_are_counted() {
    let measured = three_writes_answered("+OK\r\n+OK\r\n+OK\r\n", false).unwrap();
    assert_eq!(measured.replies, 3);
}

#[test]
fn one_wrong_reply_among_right_ones_fails_the_load() {
    let failure = failure("+OK\r\n-ERR full\r\n+OK\r\n", false);
    assert!(failure.starts_with("wrong reply to Put"), "{failure}");
    assert!(failure.contains("-ERR full"), "{failure}");
}

#[test]
fn a_reply_too_many_fails_the_load() {
    let failure = failure("+OK\r\n+OK\r\n+OK\r\n+OK\r\n", false);
    assert!(failure.starts_with("a reply to no request"), "{failure}");
}

#[test]
fn a_reply_too_few_fails_the_load() {
    let failure = failure("+OK\r\n+OK\r\n", true);
    assert_eq!(failure, "the server closed the connection");
}
