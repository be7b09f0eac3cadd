//! What can be done to the network between members. Clients always reach their own member.

use super::World;
use crate::cluster::network::Weather;

impl World {
    /// Holds up all that one member sends to another. Connections stay open, and new ones hang.
    pub fn cut_one_way(&self, from: usize, to: usize) {
        self.inflict("cut one way", [from, to]);
        self.network().cut(from, to);
    }

    pub fn cut(&self, one: usize, other: usize) {
        self.inflict("cut the link", [one, other]);
        self.network().cut(one, other);
        self.network().cut(other, one);
    }

    /// Cuts every link between these members and the rest.
    pub fn isolate(&self, side: &[usize]) {
        self.inflict("isolate", side);
        for outsider in self.machines().filter(|member| !side.contains(member)) {
            for &insider in side {
                self.network().cut(insider, outsider);
                self.network().cut(outsider, insider);
            }
        }
    }

    pub fn mend_one_way(&self, from: usize, to: usize) {
        self.say(format_args!("mend one way {:?}", [from, to]));
        self.network().mend(from, to);
    }

    /// One way. What was held up arrives now, as if it had only been slow.
    pub fn mend_at_once(&self, from: usize, to: usize) {
        self.say(format_args!("mend at once {:?}", [from, to]));
        self.network().mend_within(from, to, 1);
    }

    pub fn mend(&self, one: usize, other: usize) {
        self.say(format_args!("mend the link {:?}", [one, other]));
        self.network().mend(one, other);
        self.network().mend(other, one);
    }

    /// Mends every link, and ends any bad weather.
    pub fn mend_all(&self) {
        self.say("mend the network");
        self.network().set_weather(self.setup().weather.clone());
        for from in self.machines() {
            self.machines().for_each(|to| self.network().mend(from, to));
        }
    }

    /// Resets every connection between two members. What was on its way is lost.
    pub fn reset_link(&self, one: usize, other: usize) {
        self.inflict("reset the link", [one, other]);
        self.network().reset(one, other);
    }

    /// What a member has written to its connections, without the headers of TCP and IP.
    pub fn sent_bytes(&self, member: usize) -> u64 {
        self.network().sent_bytes(member)
    }

    /// Of every connection, those of clients too.
    pub fn set_weather(&self, weather: Weather) {
        self.inflict("change the weather to", &weather);
        self.network().set_weather(weather);
    }
}
