//! Commands that concern only the connection.

use super::server::REDIS_VERSION;
use super::{Call, Keyword, Planned, database, subcommands};
use crate::op::parse_integer;
use crate::redis::frame::{Error, Frame, Version};
use crate::redis::reply::Plan;
use crate::redis::session::Client;
use crate::redis::transaction::Transaction;

const LABEL_BYTES_MAX: usize = 1024;
const WRONG_PASSWORD: Error =
    Error::fixed("WRONGPASS invalid username-password pair or user is disabled.");

pub fn hello<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let version = match call.arguments.first().map(|version| parse_integer(version)) {
        None => call.session.version,
        Some(Some(2)) => Version::Resp2,
        Some(Some(3)) => Version::Resp3,
        Some(Some(_)) => return Err(Error::fixed("NOPROTO unsupported protocol version")),
        Some(None) => {
            return Err(Error::fixed(
                "ERR Protocol version is not an integer or out of range",
            ));
        }
    };
    let (mut user, mut name) = (None, None);
    let mut options = call.arguments.get(1..).unwrap_or_default();
    while let [option, rest @ ..] = options {
        match (Keyword::new(option).get(), rest) {
            (b"auth", [who, _password, rest @ ..]) => (user, options) = (Some(who), rest),
            (b"setname", [text, rest @ ..]) => {
                (name, options) = (Some(label("Client names", text)?), rest)
            }
            _ => {
                return Err(Error::quoting(
                    "ERR Syntax error in HELLO option '",
                    option,
                    "'",
                ));
            }
        }
    }
    user.map_or(Ok(()), |user| check_user(user))?;
    if let Some(name) = name {
        call.session.with_client(|client| client.name = name);
    }
    call.session.version = version;
    let fields = [
        ("server", Frame::bulk("larder")),
        ("version", Frame::bulk(REDIS_VERSION)),
        ("proto", Frame::Integer(version as i64)),
        ("id", Frame::Integer(call.session.id as i64)),
        ("mode", Frame::bulk("standalone")),
        ("role", Frame::bulk("master")),
        ("modules", Frame::Array(Vec::new())),
    ];
    Ok(Frame::fields(fields).into())
}

/// As in a Redis that has no password.
pub fn auth<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    match call.arguments {
        [_] => Err(Error::fixed(
            "ERR AUTH <password> called without any password configured for the default user. \
             Are you sure your configuration is correct?",
        )),
        [user, _] => check_user(user).map(|()| Plan::Ok),
        _ => Err(Error::SYNTAX),
    }
}

fn check_user(user: &[u8]) -> Result<(), Error> {
    if user == b"default" {
        Ok(())
    } else {
        Err(WRONG_PASSWORD)
    }
}

pub fn select<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    call.session.database = database(call.arguments[0])?;
    Ok(Plan::Ok)
}

pub fn client<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let session = &call.session;
    let frame = match (Keyword::new(call.arguments[0]).get(), &call.arguments[1..]) {
        (b"id", []) => Frame::Integer(session.id as i64),
        (b"getname", []) => match session.with_client(|client| client.name.clone()) {
            name if name.is_empty() => Frame::Null,
            name => Frame::bulk(name),
        },
        (b"setname", [text]) => {
            let name = label("Client names", text)?;
            session.with_client(|client| client.name = name);
            Frame::OK
        }
        (b"setinfo", [attribute, text]) => {
            let field: fn(&mut Client) -> &mut String = match Keyword::new(attribute).get() {
                b"lib-name" => |client| &mut client.library,
                b"lib-ver" => |client| &mut client.library_version,
                _ => return Err(Error::quoting("ERR Unrecognized option '", attribute, "'")),
            };
            let value = label(&String::from_utf8_lossy(attribute), text)?;
            session.with_client(|client| *field(client) = value);
            Frame::OK
        }
        (b"info", []) => {
            let line = session.with_client(|client| describe(session.id, client));
            Frame::Text(format!(
                "{line} db={} resp={}\n",
                session.database, session.version as u8
            ))
        }
        (b"list", []) => {
            let clients = session.redis.clients.lock();
            Frame::Text(
                clients
                    .iter()
                    .map(|(&id, client)| describe(id, client) + "\n")
                    .collect(),
            )
        }
        _ => return subcommands::help(call, subcommands::CLIENT),
    };
    Ok(frame.into())
}

fn describe(id: u64, client: &Client) -> String {
    let Client {
        address,
        connected,
        name,
        library,
        library_version,
    } = client;
    let age = connected.elapsed().as_secs();
    format!(
        "id={id} addr={address} name={name} age={age} lib-name={library} lib-ver={library_version}"
    )
}

/// Text that is shown in lists of clients, where a space or a line end would forge a field.
fn label(what: &str, text: &[u8]) -> Result<String, Error> {
    crate::op::Refusal::check_size("a name", text.len(), LABEL_BYTES_MAX)?;
    if !text.iter().all(u8::is_ascii_graphic) {
        return Err(
            format!("ERR {what} cannot contain spaces, newlines or special characters.").into(),
        );
    }
    Ok(String::from_utf8_lossy(text).into())
}

pub fn ping<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let frame = match call.arguments {
        [_, _, ..] => return Err(Error::arity(call.name)),
        words if call.session.is_only_listening() => {
            Frame::Array(vec![Frame::bulk("pong"), Frame::Bulk(words.concat())])
        }
        [text] => Frame::bulk(text),
        [] => Frame::Simple("PONG"),
    };
    Ok(frame.into())
}

pub fn echo<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    Ok(Frame::bulk(call.arguments[0]).into())
}

pub fn multi<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    if call.session.transaction.is_some() {
        return Err(Error::fixed("ERR MULTI calls can not be nested"));
    }
    let bytes_max = call.session.redis.member.options().request_bytes_max();
    call.session.transaction = Some(Transaction::new(bytes_max));
    Ok(Plan::Ok)
}

pub fn discard<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    if call.session.transaction.is_none() {
        return Err(Error::fixed("ERR DISCARD without MULTI"));
    }
    call.session.end_transaction();
    Ok(Plan::Ok)
}

pub fn unwatch<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    call.session.unwatch();
    Ok(Plan::Ok)
}
