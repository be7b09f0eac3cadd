//! Publishing and subscribing, on the one topic that the simulation has.

use super::redis::Reply;
use super::whole_map::bulks_of;
use super::{Client, Line, Protocol, Trouble};
use crate::cluster::request::{Answer, Space, Text};

const TOPIC: &[u8] = b"news";

/// A connection that only listens.
pub struct Subscriber {
    client: Client,
    line: Line,
    session: usize,
}

impl Client {
    /// No two messages of a run may be alike.
    pub async fn publish(&mut self, message: &str) -> Answer {
        self.tell(format_args!("publishes {message}"));
        self.world.history().topic.publish(message);
        let conversation = async |line: &mut Line| match line
            .command(Space::Whole, &[b"PUBLISH", TOPIC, message.as_bytes()])
            .await?
        {
            Reply::Number(subscribers) => Ok(Answer::Number(subscribers)),
            other => Err(other.into_trouble("PUBLISH")),
        };
        let (Ok(answer) | Err(answer)) = self.converse(Protocol::Redis, conversation).await;
        if let Answer::Refused(_) = answer {
            self.world.history().topic.retract(message);
        }
        answer
    }

    pub async fn subscribe(mut self) -> Result<Subscriber, Answer> {
        let conversation =
            async |line: &mut Line| match line.command(Space::Whole, &[b"SUBSCRIBE", TOPIC]).await?
            {
                Reply::Array(_) => Ok(()),
                other => Err(other.into_trouble("SUBSCRIBE")),
            };
        self.converse(Protocol::Redis, conversation).await?;
        let line = self.lines[Protocol::Redis as usize].take();
        let session = self.world.history().topic.subscribe();
        Ok(Subscriber {
            line: line.expect("it has just been used"),
            client: self,
            session,
        })
    }
}

impl Subscriber {
    /// `None` once the connection has ended.
    pub async fn next(&mut self) -> Option<Text> {
        let world = &self.client.world;
        match self.line.take_reply().await.and_then(bulks_of) {
            Ok(mut parts) => {
                let message: Text = String::from_utf8_lossy(&parts.pop()?).into();
                self.client.tell(format_args!("hears {message}"));
                world.history().topic.hear(self.session, message.clone());
                return Some(message);
            }
            Err(Trouble::Violated(violation)) => world.journal().violate(violation),
            Err(Trouble::Closed | Trouble::Refused(_)) => {}
        }
        None
    }
}
