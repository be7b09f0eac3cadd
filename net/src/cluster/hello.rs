//! How every connection between members opens.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

use super::charter::Terms;
use super::link::{self, FRAME_BYTES_MAX};
use super::message::{Errand, Hello, Refusal, Reply, Standing, Welcome};
use super::seat::is_address;
use super::shared::Shared;
use super::state::Mark;
use super::{Link, LinkNumber, LinkReader, LinkWriter, MemberId, Purpose, admission, control};

const MAGIC: &[u8; 8] = b"LarderPr";
const VERSION: u16 = 2;
/// Room for a seat and two addresses.
const HELLO_BYTES_MAX: usize = 4 << 10;
const HELLO_TIME_MAX: Duration = Duration::from_secs(1);
/// Out of file descriptors, accepting fails at once until somebody leaves.
const ACCEPT_RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// Dials once, resolving the name anew. A refusal is an error.
pub async fn greet(
    shared: &Shared,
    address: &str,
    errand: Errand,
) -> io::Result<(Welcome, LinkReader, LinkWriter)> {
    let is_link = matches!(errand, Errand::Link { .. });
    let hello = Hello {
        name: shared.options.name.clone(),
        life: shared.life,
        dialled: address.into(),
        port: shared.listens_at.port(),
        address: (shared.address.get().or(shared.options.advertise.as_ref()))
            .cloned()
            .or_else(|| shared.bound_address()),
        errand,
    };
    in_time(async {
        let (mut reader, mut writer) = open(shared, TcpStream::connect(address).await?).await?;
        writer.send(&hello).await?;
        reader.allow(control::FRAME_BYTES_MAX);
        let Reply { seen_at, welcome } = reader.receive().await?;
        if let Some(ip) = seen_at.filter(|_| welcome.is_ok()) {
            *shared.seen_at.lock() =
                Some(SocketAddr::new(ip, shared.listens_at.port()).to_string());
        }
        if is_link && matches!(welcome, Err(Refusal::Forgotten)) {
            shared.ledger.state().forgotten = true;
        }
        let welcome = welcome.map_err(|it| io::Error::new(ErrorKind::ConnectionRefused, it))?;
        Ok((welcome, reader, writer))
    })
    .await
}

/// Opens the control link if there is no `data`.
pub async fn greet_member(
    shared: &Shared,
    address: &str,
    to: MemberId,
    data: Option<(Purpose, LinkNumber)>,
) -> io::Result<(Welcome, LinkReader, LinkWriter)> {
    let founded = shared.founded();
    let errand = Errand::Link {
        cluster: founded.charter.id,
        from: founded.me,
        to,
        data,
    };
    greet(shared, address, errand).await
}

pub async fn dial(shared: &Shared, peer: MemberId, purpose: Purpose) -> io::Result<Link> {
    let Some(number) = shared.next_link_number() else {
        let problem = "this member has not entered its cluster";
        return Err(io::Error::new(ErrorKind::NotConnected, problem));
    };
    let Some(address) = shared
        .line(peer)
        .and_then(|it| it.reached_at.lock().clone())
    else {
        let problem = "it has never been heard";
        return Err(io::Error::new(ErrorKind::NotConnected, problem));
    };
    let greeted = greet_member(shared, &address, peer, Some((purpose, number))).await?;
    let (Welcome::Data(peer_incarnation), mut reader, writer) = greeted else {
        return Err(out_of_turn());
    };
    reader.allow(FRAME_BYTES_MAX);
    Ok(Link {
        peer,
        peer_incarnation,
        number,
        reader,
        writer,
    })
}

pub fn out_of_turn() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "its answer makes no sense")
}

pub async fn listen(shared: Arc<Shared>, listener: TcpListener) {
    loop {
        match listener.accept().await {
            Ok((stream, from)) => {
                let serving = serve(shared.clone(), stream, from);
                shared.spawn(async move {
                    if let Err(error) = serving.await {
                        tracing::debug!(%from, %error, "a peer's connection ended");
                    }
                });
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a peer; if files have run out, raise `ulimit -n`");
                sleep(ACCEPT_RETRY_INTERVAL).await;
            }
        }
    }
}

async fn serve(shared: Arc<Shared>, stream: TcpStream, origin: SocketAddr) -> io::Result<()> {
    let ip = origin.ip().to_canonical();
    let (hello, welcome, mut reader, writer) = in_time(async {
        let (mut reader, mut writer) = open(&shared, stream).await?;
        let hello: Hello = reader.receive().await?;
        let reply = Reply {
            seen_at: (hello.life != shared.life).then_some(ip),
            welcome: answer(&shared, &hello).await,
        };
        writer.send(&reply).await?;
        Ok((hello, reply.welcome, reader, writer))
    })
    .await?;
    if let Err(refusal) = welcome {
        tracing::debug!(%refusal, "refused a peer");
        return Ok(());
    }
    let Errand::Link { from, data, .. } = hello.errand else {
        return Ok(());
    };
    let Some((purpose, number)) = data else {
        let seen_at = || SocketAddr::new(ip, hello.port).to_string();
        shared.hint(from, hello.address.unwrap_or_else(seen_at));
        return control::serve(&shared, reader, writer).await;
    };
    reader.allow(FRAME_BYTES_MAX);
    let link = Link {
        peer: from,
        peer_incarnation: number.incarnation,
        number,
        reader,
        writer,
    };
    let queued = shared.arrivals.try_send((purpose, link));
    queued.map_err(|_| io::Error::other("too many links wait to be accepted"))
}

async fn answer(shared: &Arc<Shared>, hello: &Hello) -> Result<Welcome, Refusal> {
    if hello.name != shared.options.name {
        return Err(Refusal::OtherName {
            theirs: shared.options.name.clone(),
            ours: hello.name.clone(),
        });
    }
    match hello.errand {
        Errand::Inquiry => Ok(Welcome::Standing {
            life: shared.life,
            standing: standing(shared),
        }),
        Errand::Join(ref seat) if is_address(&hello.dialled) => {
            // A lone member has no other way to learn its own address.
            (shared.seen_at.lock()).get_or_insert_with(|| hello.dialled.clone());
            admission::admit(shared, seat).await
        }
        Errand::Join(_) => Err(Refusal::OtherMember),
        Errand::Link {
            cluster,
            from,
            to,
            data,
        } => {
            let (founded, table) = (shared.founded.get(), shared.table());
            let founded = founded.ok_or(Refusal::Unfounded)?;
            if cluster != founded.charter.id {
                Err(Refusal::OtherCluster)
            } else if table.has_forgotten(from) {
                Err(Refusal::Forgotten)
            } else if to != founded.me {
                Err(Refusal::OtherMember)
            } else if data.is_some() {
                let entered = shared.entered.get().copied();
                entered.map(Welcome::Data).ok_or(Refusal::Starting)
            } else {
                let seated = table.members.get(&from).map(Mark::of);
                let seen = shared.ledger.state().seen.get(&from).copied();
                Ok(Welcome::Control(seated.max(seen).unwrap_or_default()))
            }
        }
    }
}

fn standing(shared: &Shared) -> Standing {
    let state = shared.ledger.state();
    match (shared.founded.get(), &state.charter, &state.recovering) {
        (Some(founded), ..) => Standing::Bound {
            cluster: founded.charter.id,
            member: founded.me,
        },
        (None, Some(charter), Some(_)) => Standing::Recovering {
            cluster: charter.id,
            uid: state.uid,
            applied: state.applied.clone(),
            objects_reached: state.objects_reached,
        },
        (None, ..) if shared.began_alone => Standing::Alone,
        (None, Some(_), None) => Standing::Binding,
        (None, None, _) => Standing::Fresh {
            seat: shared.options.seat(state.uid, ""),
            terms: Terms::of(&shared.options),
        },
    }
}

/// Both ends speak first, so that each can say what the other is.
async fn open(shared: &Shared, stream: TcpStream) -> io::Result<(LinkReader, LinkWriter)> {
    stream.set_nodelay(true)?;
    let mut stream = (shared.options.wrap)(stream);
    let opening = [&MAGIC[..], &VERSION.to_be_bytes()].concat();
    stream.write_all(&opening).await?;
    stream.flush().await?;
    let mut magic = [0; MAGIC.len()];
    stream.read_exact(&mut magic).await?;
    if magic != *MAGIC {
        let problem = "it is not a Larder peer port";
        return Err(io::Error::new(ErrorKind::InvalidData, problem));
    }
    match stream.read_u16().await? {
        VERSION => Ok(link::split(stream, HELLO_BYTES_MAX)),
        other => Err(io::Error::new(
            ErrorKind::InvalidData,
            format!("it speaks version {other} of the peer protocol, and this member {VERSION}"),
        )),
    }
}

async fn in_time<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let late = |_| io::Error::new(ErrorKind::TimedOut, "it does not answer");
    timeout(HELLO_TIME_MAX, work).await.map_err(late)?
}
