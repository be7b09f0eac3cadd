//! The questions that clients ask of a sentinel.

use super::{Call, Planned, subcommands};
use crate::redis::frame::{Error, Frame};
use crate::redis::sentinel::Address;

const NO_MASTER: Error = Error::fixed(
    "ERR no master is known; Sentinel needs a cluster, so connect to a lone member directly",
);
const BAD_NAME: Error =
    Error::fixed("ERR too many names for the master, or too long a one; call it mymaster");

pub fn sentinel<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let sentinel = &call.session.redis.sentinel;
    let master = || sentinel.master().ok_or(NO_MASTER);
    let name = || {
        let name = str::from_utf8(call.arguments[1]).ok();
        name.filter(|name| sentinel.note_name(name)).ok_or(BAD_NAME)
    };
    let frame = match &call.arguments[0].to_ascii_lowercase()[..] {
        b"get-master-addr-by-name" => {
            let (_, Address { host, port }) = (name()?, master()?);
            Frame::Array(vec![Frame::bulk(host), Frame::bulk(port)])
        }
        b"master" => describe(name()?, &master()?),
        b"masters" => {
            let (master, names) = (master()?, sentinel.names());
            Frame::Array(names.iter().map(|it| describe(it, &master)).collect())
        }
        // A client that read from a replica would only be forwarded to the master.
        b"replicas" | b"slaves" | b"sentinels" => Frame::Array(Vec::new()),
        _ => return subcommands::help(call, subcommands::SENTINEL),
    };
    Ok(frame.into())
}

fn describe(name: &str, master: &Address) -> Frame {
    let fields = [
        ("name", name),
        ("ip", &master.host),
        ("port", &master.port),
        ("flags", "master"),
        ("num-slaves", "0"),
        ("num-other-sentinels", "0"),
    ];
    Frame::fields(fields.map(|(field, value)| (field, Frame::bulk(value))))
}
