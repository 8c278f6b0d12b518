//! What ranks tell each other, and its form on the wire.
//!
//! A packet is a header of six little-endian 64-bit words, and a body. It brings either a message
//! for an interceptor, or a *signal* for the carrier itself. Released programs speak this format, so
//! it may only be added to.

use super::message::{Body, Id, Kind};
use super::outcome::{Failure, Outcome};
use super::policy::termination::Quiet;
use crate::bail;
use crate::error::{Result, Status};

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
    /// The mailbox of `id` has room for so many more of the receiver's messages.
    Credit { id: Id, count: u32 },
    /// Rank 0 is to add an amount to a micro-batch's account.
    Entry { micro_batch: i64, amount: u64 },
    /// Rank 0 has found that no rank needs the micro-batch any more.
    Release { micro_batch: i64 },
    /// The sender tells rank 0 that it has nothing to do.
    Quiet(Quiet),
    /// Rank 0 has found all ranks quiet, and asks each what is left undone.
    Ask,
    /// `waits` names the edges that the sender's nodes wait on.
    Answer { unfinished: bool, waits: String },
    /// The run takes no new work.
    Drain,
    /// The run is over. With `for_good`, the sender will take part in no later run either.
    End { outcome: Outcome, for_good: bool },
}

pub enum Content {
    /// The packet's body is the message's.
    Message(Address),
    Signal(Signal),
}

/// Which run a packet belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    /// Counted from 1.
    pub run: u64,
    /// Ranks that agree on the graph and the run's options have the same fingerprint.
    pub fingerprint: u32,
}

pub struct Packet<B> {
    pub from: u32,
    pub stamp: Stamp,
    pub content: Content,
    pub body: B,
}

impl Signal {
    /// A signal's text, if it has one, is the packet's body.
    pub fn encode<B: Body>(&self, from: u32, stamp: Stamp) -> (Header, B) {
        let mut body = B::default();
        let (tag, small, rest): (u64, u32, [u64; 3]) = match *self {
            Self::Credit { id, count } => (1, count, [id as u64, 0, 0]),
            Self::Entry { micro_batch, amount } => (2, 0, [micro_batch as u64, amount, 0]),
            Self::Release { micro_batch } => (3, 0, [micro_batch as u64, 0, 0]),
            Self::Quiet(Quiet { balance, is_open, is_complete, is_draining }) => {
                (4, is_draining.into(), [balance, is_open.into(), is_complete.into()])
            }
            Self::Ask => (5, 0, [0; 3]),
            Self::Answer { unfinished, ref waits } => {
                body = B::from_text(waits.clone());
                (6, unfinished.into(), [0; 3])
            }
            Self::Drain => (7, 0, [0; 3]),
            Self::End { outcome: Ok(()), .. } => (8, 0, [0; 3]),
            Self::End { outcome: Err(ref failure), for_good } => {
                body = B::from_text(failure.error.text().into());
                let statuses = pair(failure.error.status as u32, failure.cause as u32);
                let words = [failure.id as u64, failure.micro_batch as u64, statuses];
                (9 + u64::from(for_good), failure.rank, words)
            }
        };
        (Words { tag, small, from, stamp, rest }.header(), body)
    }

    fn decode(Words { tag, small, rest: [a, b, c], .. }: Words, body: &[u8]) -> Result<Self> {
        let text = || String::from_utf8_lossy(body).into_owned();
        Ok(match tag {
            1 => Self::Credit { id: a as Id, count: small },
            2 => Self::Entry { micro_batch: a as i64, amount: b },
            3 => Self::Release { micro_batch: a as i64 },
            4 => Self::Quiet(Quiet {
                balance: a,
                is_open: b != 0,
                is_complete: c != 0,
                is_draining: small != 0,
            }),
            5 => Self::Ask,
            6 => Self::Answer { unfinished: small != 0, waits: text() },
            7 => Self::Drain,
            8 => Self::End { outcome: Ok(()), for_good: false },
            9 | 10 => {
                let status = |code| Status::from_code(code as i32).unwrap_or(Status::HostError);
                let (error, cause) = (status(halves(c).0).with(text()), status(halves(c).1));
                let failure =
                    Failure { error, cause, rank: small, id: a as Id, micro_batch: b as i64 };
                Self::End { outcome: Err(failure), for_good: tag == 10 }
            }
            _ => bail!(InvalidArgument, "the packet's header is not one that this Weir wrote"),
        })
    }
}

impl<B: Body> Packet<B> {
    /// Takes the body only if the header is sound.
    pub fn decode(header: &Header, body: &mut B, rank: u32, rank_count: u32) -> Result<Self> {
        let words @ Words { from, stamp, .. } = Words::of(header);
        let content = match words.tag {
            0 => Content::Message(Address::decode(words)?),
            _ => Content::Signal(Signal::decode(words, body.bytes())?),
        };
        if from >= rank_count {
            bail!(InvalidArgument, "the packet is from rank {from}, but the count is {rank_count}");
        }
        if from == rank {
            bail!(InvalidArgument, "the packet has come back to rank {from}, which sent it");
        }
        Ok(Self { from, stamp, content, body: std::mem::take(body) })
    }
}

impl Address {
    pub fn encode(self, from: u32, stamp: Stamp) -> Header {
        let rest = [self.source as u64, self.destination as u64, self.micro_batch as u64];
        Words { tag: 0, small: self.kind.code(), from, stamp, rest }.header()
    }

    fn decode(
        Words { small, rest: [source, destination, micro_batch], .. }: Words,
    ) -> Result<Self> {
        let (source, destination) = (source as Id, destination as Id);
        Ok(Self { source, destination, kind: Kind::new(small)?, micro_batch: micro_batch as i64 })
    }
}

/// A header's fields, before any check. `tag` says what `small` and `rest` mean.
#[derive(Clone, Copy)]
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
