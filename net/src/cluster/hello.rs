//! How every connection between members opens.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

use super::link::{self, FRAME_BYTES_MAX};
use super::message::{Hello, Refusal, Standing, Welcome};
use super::shared::Shared;
use super::state::Mark;
use super::{Link, LinkNumber, LinkReader, LinkWriter, MemberId, Purpose, control};

const MAGIC: &[u8; 8] = b"LarderPr";
const VERSION: u16 = 1;
/// Room for the longest list of members.
const HELLO_BYTES_MAX: usize = 10 << 10;
const HELLO_TIME_MAX: Duration = Duration::from_secs(1);
/// Out of file descriptors, accepting fails at once until somebody leaves.
const ACCEPT_RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// Dials once, resolving the name anew. A refusal is an error.
pub async fn greet(
    shared: &Shared,
    address: &str,
    hello: Hello,
) -> io::Result<(Welcome, LinkReader, LinkWriter)> {
    in_time(async {
        let (mut reader, mut writer) = open(shared, TcpStream::connect(address).await?).await?;
        writer.send(&hello).await?;
        match reader.receive().await? {
            Welcome::Refused(refusal) => Err(io::Error::new(ErrorKind::ConnectionRefused, refusal)),
            welcome => Ok((welcome, reader, writer)),
        }
    })
    .await
}

/// Opens the control link if there is no `data`.
pub async fn greet_member(
    shared: &Shared,
    to: MemberId,
    data: Option<(Purpose, LinkNumber)>,
) -> io::Result<(Welcome, LinkReader, LinkWriter)> {
    let founded = shared.founded();
    let hello = Hello::Member {
        cluster: founded.charter.id,
        from: founded.me,
        to,
        data,
    };
    greet(shared, founded.charter.address(to), hello).await
}

pub async fn dial(shared: &Shared, peer: MemberId, purpose: Purpose) -> io::Result<Link> {
    let Some(number) = shared.next_link_number() else {
        let problem = "this member has not entered its cluster";
        return Err(io::Error::new(ErrorKind::NotConnected, problem));
    };
    let greeted = greet_member(shared, peer, Some((purpose, number))).await?;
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
                let serving = serve(shared.clone(), stream);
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

async fn serve(shared: Arc<Shared>, stream: TcpStream) -> io::Result<()> {
    let (hello, welcome, mut reader, writer) = in_time(async {
        let (mut reader, mut writer) = open(&shared, stream).await?;
        let hello = reader.receive().await?;
        let welcome = answer(&shared, &hello);
        writer.send(&welcome).await?;
        Ok((hello, welcome, reader, writer))
    })
    .await?;
    match (hello, welcome) {
        (_, Welcome::Refused(refusal)) => {
            tracing::debug!(%refusal, "refused a peer");
            Ok(())
        }
        (Hello::Inquiry, _) => Ok(()),
        (Hello::Member { from, data, .. }, _) => {
            let Some((purpose, number)) = data else {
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
    }
}

fn answer(shared: &Shared, hello: &Hello) -> Welcome {
    let founded = shared.founded.get();
    let &Hello::Member {
        cluster,
        from,
        to,
        data,
    } = hello
    else {
        return Welcome::Standing(match founded {
            Some(founded) => Standing::Bound(founded.charter.clone()),
            None => Standing::Fresh {
                uid: shared.ledger.state().uid,
                terms: shared.terms.clone(),
            },
        });
    };
    let Some(founded) = founded else {
        return Welcome::Refused(Refusal::Unfounded);
    };
    if cluster != founded.charter.id || !founded.charter.has(from) {
        return Welcome::Refused(Refusal::OtherCluster);
    }
    if to != founded.me {
        return Welcome::Refused(Refusal::OtherMember);
    }
    if data.is_some() {
        let entered = shared.entered.get().copied();
        return entered.map_or(Welcome::Refused(Refusal::Starting), Welcome::Data);
    }
    let seated = Mark {
        incarnation: shared.table().members[&from].incarnation,
        promises: 0,
    };
    let seen = shared.ledger.state().seen.get(&from).copied();
    Welcome::Control {
        life: shared.life,
        remembered: seated.max(seen.unwrap_or_default()),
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
