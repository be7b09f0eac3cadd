//! Redis commands that the history knows nothing of.

use super::redis::Reply;
use super::{Client, Line, Protocol, Trouble};
use crate::cluster::request::{Answer, Space};

impl Client {
    /// The words of the reply, with any nesting left out.
    pub async fn command(&mut self, space: Space, command: &str) -> Result<Vec<String>, Answer> {
        let words: Vec<_> = command.split(' ').map(str::as_bytes).collect();
        let talk = async |line: &mut Line| words_of(line.command(space, &words).await?);
        self.converse(Protocol::Redis, talk).await
    }

    /// The next message, after a `SUBSCRIBE`.
    pub async fn next_message(&mut self) -> Result<Vec<String>, Answer> {
        let talk = async |line: &mut Line| words_of(line.take_reply().await?);
        self.converse(Protocol::Redis, talk).await
    }
}

fn words_of(reply: Reply) -> Result<Vec<String>, Trouble> {
    Ok(match reply {
        Reply::Error(_) => return Err(reply.into_trouble("a command")),
        Reply::Status(word) => vec![word],
        Reply::Number(number) => vec![number.to_string()],
        Reply::Bulk(bytes) => vec![String::from_utf8_lossy(&bytes).into()],
        Reply::Array(items) => {
            let items: Result<Vec<_>, _> = items.into_iter().map(words_of).collect();
            items?.concat()
        }
        Reply::Null => Vec::new(),
    })
}
