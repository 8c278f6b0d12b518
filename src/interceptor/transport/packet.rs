//! What ranks tell each other, and its form on the wire: six little-endian 64-bit words.

use crate::bail;
use crate::error::{Result, Status};
use crate::interceptor::carrier::Report;
use crate::interceptor::{Body, Failure, Id, Kind, Outcome};

pub const HEADER_BYTES: usize = 48;
pub type Header = [u8; HEADER_BYTES];

/// "Wr" and the version of this format.
const MAGIC: u64 = 0x0172_5700;

/// All of a message but its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub source: Id,
    pub destination: Id,
    pub kind: Kind,
    pub micro_batch: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Signal {
    /// The packet's body is the message's.
    Message(Address),
    /// The mailbox of `id` has room for so many more of the receiver's messages.
    Credit {
        id: Id,
        count: u32,
    },
    /// To rank 0, which keeps the account of each micro-batch, and its answer to all.
    Tally {
        micro_batch: i64,
        amount: u64,
    },
    Release {
        micro_batch: i64,
    },
    /// To rank 0: the sender has nothing to do.
    Quiet(Report),
    /// From rank 0: nobody has. What is left undone?
    Ask,
    Answer {
        unfinished: bool,
        waits: String,
    },
    Drain,
    /// `for_good`: the sender will take part in no later run either.
    End {
        outcome: Outcome,
        for_good: bool,
    },
}

/// Which run a packet belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    /// Counted from 1.
    pub run: u64,
    /// Equal on ranks that agree on the graph and the run's options.
    pub fingerprint: u32,
}

pub struct Packet<B> {
    pub from: u32,
    pub stamp: Stamp,
    pub signal: Signal,
    pub body: B,
}

impl Signal {
    /// The text of a signal that has one replaces `body`.
    pub fn encode<B: Body>(&self, from: u32, stamp: Stamp, body: &mut B) -> Header {
        let (tag, small, rest): (u64, u32, [u64; 3]) = match *self {
            Self::Message(address) => return address.encode(from, stamp),
            Self::Credit { id, count } => (1, count, [id as u64, 0, 0]),
            Self::Tally { micro_batch, amount } => (2, 0, [micro_batch as u64, amount, 0]),
            Self::Release { micro_batch } => (3, 0, [micro_batch as u64, 0, 0]),
            Self::Quiet(Report { balance, is_open, is_complete, is_draining }) => {
                (4, is_draining.into(), [balance, is_open.into(), is_complete.into()])
            }
            Self::Ask => (5, 0, [0; 3]),
            Self::Answer { unfinished, ref waits } => {
                *body = B::from_text(waits.clone());
                (6, unfinished.into(), [0; 3])
            }
            Self::Drain => (7, 0, [0; 3]),
            Self::End { outcome: Ok(()), .. } => (8, 0, [0; 3]),
            Self::End { outcome: Err(ref failure), for_good } => {
                *body = B::from_text(failure.error.text().into());
                let statuses = pair(failure.error.status as u32, failure.cause as u32);
                let words = [failure.id as u64, failure.micro_batch as u64, statuses];
                (9 + u64::from(for_good), failure.rank, words)
            }
        };
        Words { tag, small, from, stamp, rest }.header()
    }
}

impl<B: Body> Packet<B> {
    /// Takes the body only if the header is sound.
    pub fn decode(header: &Header, body: &mut B, rank: u32, rank_count: u32) -> Result<Self> {
        let Words { tag, small, from, stamp, rest: [a, b, c] } = Words::of(header);
        let text = || String::from_utf8_lossy(body.bytes()).into_owned();
        let signal = match tag {
            0 => Signal::Message(Address::of(Kind::new(small)?, [a, b, c])),
            1 => Signal::Credit { id: a as Id, count: small },
            2 => Signal::Tally { micro_batch: a as i64, amount: b },
            3 => Signal::Release { micro_batch: a as i64 },
            4 => Signal::Quiet(Report {
                balance: a,
                is_open: b != 0,
                is_complete: c != 0,
                is_draining: small != 0,
            }),
            5 => Signal::Ask,
            6 => Signal::Answer { unfinished: small != 0, waits: text() },
            7 => Signal::Drain,
            8 => Signal::End { outcome: Ok(()), for_good: false },
            tag @ (9 | 10) => {
                let status = |code| Status::from_code(code as i32).unwrap_or(Status::HostError);
                let (error, cause) = (status(halves(c).0).with(text()), status(halves(c).1));
                let failure =
                    Failure { error, cause, rank: small, id: a as Id, micro_batch: b as i64 };
                Signal::End { outcome: Err(failure), for_good: tag == 10 }
            }
            _ => bail!(InvalidArgument, "the packet's header is not one that this Weir wrote"),
        };
        if from >= rank_count {
            bail!(InvalidArgument, "the packet is from rank {from}, but the count is {rank_count}");
        }
        if from == rank {
            bail!(InvalidArgument, "the packet has come back to rank {from}, which sent it");
        }
        Ok(Self { from, stamp, signal, body: std::mem::take(body) })
    }
}

impl Address {
    pub fn encode(self, from: u32, stamp: Stamp) -> Header {
        let rest = [self.source as u64, self.destination as u64, self.micro_batch as u64];
        Words { tag: 0, small: self.kind.code(), from, stamp, rest }.header()
    }

    /// The sender and the address, if it is a message with that stamp.
    pub fn peek(header: &Header, stamp: Stamp) -> Option<(u32, Self)> {
        let words = Some(Words::of(header)).filter(|it| it.tag == 0 && it.stamp == stamp)?;
        Some((words.from, Self::of(Kind::known(words.small)?, words.rest)))
    }

    fn of(kind: Kind, [source, destination, micro_batch]: [u64; 3]) -> Self {
        let (source, destination) = (source as Id, destination as Id);
        Self { source, destination, kind, micro_batch: micro_batch as i64 }
    }
}

/// A header's fields, unchecked.
struct Words {
    tag: u64,
    small: u32,
    from: u32,
    stamp: Stamp,
    rest: [u64; 3],
}

impl Words {
    fn header(self) -> Header {
        let Self { tag, small, from, stamp, rest: [a, b, c] } = self;
        let (first, second) = (MAGIC | tag | pair(0, small), pair(from, stamp.fingerprint));
        let bytes = u64::to_le_bytes;
        let words = [bytes(first), bytes(second), bytes(stamp.run), bytes(a), bytes(b), bytes(c)];
        let mut header = [0; HEADER_BYTES];
        header.copy_from_slice(words.as_flattened());
        header
    }

    fn of(header: &Header) -> Self {
        let word =
            |index: usize| header[8 * index..].first_chunk().copied().map_or(0, u64::from_le_bytes);
        let ((start, small), (from, fingerprint)) = (halves(word(0)), halves(word(1)));
        let (tag, stamp) = (u64::from(start) ^ MAGIC, Stamp { run: word(2), fingerprint });
        Self { tag, small, from, stamp, rest: [word(3), word(4), word(5)] }
    }
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | (u64::from(high) << 32)
}

fn halves(word: u64) -> (u32, u32) {
    (word as u32, (word >> 32) as u32)
}
