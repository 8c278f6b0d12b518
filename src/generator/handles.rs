//! The host's calls on a generator and on a step.
//!
//! A callback may destroy the host's handle in the middle of a call. So each call that can run one
//! works on a clone of the handle.

use super::policy::{
    Cancelled, Figures, Options, Plan, Policy, Recording, Request, Sequence, Ticket,
    check_prompt_length,
};
use super::shell::{Handle, Host, Shell};
use super::state::{Kind, Outcome, State, StepBox};
use crate::bail;
use crate::common::CloseMode;
use crate::common::callbacks::Callback;
use crate::common::waits::{self, WaitId, Waiter};
use crate::error::{Result, Status};
use crate::sync::fork::Loan;
use crate::sync::{Bell, Family, Instant, Timeout};

/// These mark the ticket of a wait, which no sequence's ticket can then equal.
const NEXT_TICKET: u64 = 0b10 << 62;
const CLOSE_TICKET: u64 = 0b11 << 62;

/// A call that may wait.
#[derive(Clone, Copy)]
pub enum Call<'a> {
    Submit(&'a Request<'a>),
    Next,
    Close(CloseMode),
}

impl Call<'_> {
    fn kind(self) -> Kind {
        match self {
            Self::Submit(_) => Kind::Submit,
            Self::Next => Kind::Next,
            Self::Close(_) => Kind::Close,
        }
    }

    /// A sequence that is still outside the queue at its deadline has no reason to wait on.
    fn patience(self, timeout: Timeout) -> Timeout {
        match self {
            Self::Submit(request) if request.first_token_timeout != Timeout(0) => {
                timeout.min(request.first_token_timeout)
            }
            _ => timeout,
        }
    }
}

pub struct Generator(Handle);

/// It must be released.
pub struct Step(StepBox<Handle>);

impl Generator {
    pub fn new(
        name: Option<&str>,
        options: Options,
        host_clock: bool,
        host: Box<dyn Host>,
    ) -> Result<Self> {
        Shell::new(name, options, host_clock, host).map(Self)
    }

    pub fn family(&self) -> Family {
        self.0.listing.family()
    }

    /// Makes a call in its blocking form. Only `Call::Next` gives a step. `issued` gets the call's
    /// ticket under the lock, before anybody else can act on it.
    pub fn wait(
        &self,
        call: Call<'_>,
        timeout: Timeout,
        issued: &dyn Fn(Ticket),
    ) -> Result<Option<Step>> {
        let shell = self.0.clone();
        let (kind, deadline) = (call.kind(), call.patience(timeout).deadline());
        let sequence = self.prepare(call)?;
        // Many submits may wait, and each is woken alone. The other calls need no memory for a bell.
        let is_one_of_many = kind == Kind::Submit && deadline != Instant::ZERO;
        let bell = if is_one_of_many { Bell::of_this_thread() } else { shell.bell.clone() };
        let collect = |state: &mut State<Handle>, id, is_overdue| {
            if is_overdue {
                state.time_out(kind, id);
            }
            state.waits[kind as usize].collect(id)
        };
        let mut begun = None;
        let first_look = shell.change(deadline, |state, now| {
            let id = begin(state, call, sequence, Waiter::Thread(bell.clone()), issued, now)?;
            begun = Some(id);
            state.settle(now);
            Ok(collect(state, id, deadline == Instant::ZERO))
        });
        // Once the wait has begun, only its outcome says whether a sequence was accepted.
        let outcome = match (first_look, begun) {
            (Ok(Some(outcome)), _) => outcome,
            (_, Some(id)) => waits::block(&bell, deadline, |is_overdue| {
                if is_overdue {
                    shell.update(deadline, |state, _| state.time_out(kind, id));
                }
                collect(&mut shell.state.lock(), id, false)
            }),
            (refusal, None) => refusal.map(|_| None),
        };
        lend(outcome, &shell)
    }

    /// Makes a call in its callback form. `done` runs exactly once if this succeeds.
    pub fn wait_async(
        &self,
        call: Call<'_>,
        timeout: Timeout,
        issued: &dyn Fn(Ticket),
        done: impl FnOnce(Result<Option<Step>>) + Send + 'static,
    ) -> Result<()> {
        let (shell, kept, timeout) = (self.0.clone(), self.0.clone(), call.patience(timeout));
        if timeout.waits() && timeout != Timeout::FOREVER {
            shell.prepare_alarms()?;
        }
        let sequence = self.prepare(call)?;
        let callback = Callback::new(move |outcome| done(lend(outcome, &kept)))?;
        shell.change(Instant::ZERO, |state, now| {
            let waiter = Waiter::Callback { callback, deadline: now.after(timeout) };
            begin(state, call, sequence, waiter, issued, now).map(drop)
        })
    }

    /// Ends a sequence, or a wait in its callback form.
    pub fn cancel(&self, ticket: Ticket) -> Result<()> {
        let shell = self.0.clone();
        let dropped = shell.change(Instant::NEVER, |state, now| {
            let (kind, id) = match ticket & CLOSE_TICKET {
                NEXT_TICKET => (Kind::Next, ticket & !CLOSE_TICKET),
                CLOSE_TICKET => (Kind::Close, ticket & !CLOSE_TICKET),
                _ => match state.sound_policy()?.cancel(ticket, now)? {
                    Cancelled::Offer(wait) => (Kind::Submit, wait),
                    Cancelled::Later => return Ok(None),
                    Cancelled::Dropped(ending) => {
                        state.cancels += 1;
                        return Ok(Some(ending));
                    }
                },
            };
            if kind != Kind::Submit && !state.waits[kind as usize].is_callback(id) {
                return Err(Status::NotFound.because(c"the ticket's wait has ended"));
            }
            state.end_wait(kind, id, Err(Status::Cancelled.into()));
            Ok(None)
        })?;
        if let Some(ending) = dropped {
            shell.host.dropped(ending.data, ending.reason.status());
            shell.update(Instant::NEVER, |state, _| state.cancels -= 1);
        }
        Ok(())
    }

    pub fn set_paused(&self, ticket: Ticket, is_paused: bool) -> Result<()> {
        if is_paused && self.0.options.pause_timeout != Timeout::FOREVER {
            self.0.prepare_alarms()?;
        }
        self.ask(|policy, now| policy.set_paused(ticket, is_paused, now))
    }

    pub fn set_tenant_weight(&self, tenant: u64, weight: u32) -> Result<()> {
        self.ask(|policy, _| policy.set_weight(tenant, weight))
    }

    pub fn clear_cache(&self) -> Result<()> {
        self.ask(|policy, _| {
            policy.clear_cache();
            Ok(())
        })
    }

    pub fn set_time(&self, time: Instant) -> Result<()> {
        // The time is set first, since a change reads the clock as it begins.
        match &mut self.0.state.lock().host_time {
            None => bail!(InvalidState, "the generator was not made with host_clock"),
            Some(Instant(now)) if time.0 < *now => {
                bail!(InvalidArgument, "now_ns is {}, but the time is {now} already", time.0)
            }
            Some(now) => *now = time,
        }
        self.ask(|policy, now| {
            policy.expire(now, usize::MAX);
            Ok(())
        })
    }

    pub fn start_recording(&self, max_bytes: usize) -> Result<()> {
        let recording = Recording::new(max_bytes, &self.0.options)?;
        self.ask(|policy, now| policy.start_recording(recording, now))
    }

    /// Gives the recording as text. If no memory is left for that, the recording is kept.
    pub fn stop_recording(&self) -> Result<String> {
        let recording = self.0.state.lock().sound_policy()?.stop_recording();
        let recording =
            recording.ok_or(Status::InvalidState.because(c"no recording is under way"))?;
        recording.write().inspect_err(|_| self.0.state.lock().policy.restore_recording(recording))
    }

    /// Also gives the number of submits that wait for room.
    pub fn figures(&self) -> Result<(Figures, usize)> {
        let mut state = self.0.state.lock();
        Ok((state.sound_policy()?.figures(), state.waits[Kind::Submit as usize].len()))
    }

    /// Refuses a prompt of this length as a submit would, before its tokens are read.
    pub fn check_prompt_length(&self, length: usize) -> Result<()> {
        let checked = check_prompt_length(length, &self.0.options);
        checked.inspect_err(|_| self.0.state.lock().policy.count_refusal())
    }

    pub fn destroy(&self) {
        self.0.listing.withdraw();
        self.0.update(Instant::NEVER, |state, now| {
            state.is_destroyed = true;
            if let Ok(policy) = state.sound_policy() {
                policy.close(CloseMode::Abort, now);
                policy.lose_engine();
            }
        });
    }

    fn ask(&self, ask: impl FnOnce(&mut Policy, Instant) -> Result<()>) -> Result<()> {
        self.0.clone().change(Instant::NEVER, |state, now| ask(state.sound_policy()?, now))
    }

    /// Does the part of a submit that needs no lock.
    fn prepare(&self, call: Call<'_>) -> Result<Option<Sequence>> {
        let Call::Submit(request) = call else { return Ok(None) };
        let sequence = Sequence::new(request, &self.0.options, &self.0.hasher);
        let sequence = sequence.inspect_err(|_| self.0.state.lock().policy.count_refusal())?;
        if sequence.first_token_timeout != Timeout::FOREVER {
            self.0.prepare_alarms()?;
        }
        Ok(Some(sequence))
    }
}

/// Adds the wait of a call. A submit has its `sequence`.
fn begin(
    state: &mut State<Handle>,
    call: Call<'_>,
    sequence: Option<Sequence>,
    waiter: Waiter<Outcome<Handle>>,
    issued: &dyn Fn(Ticket),
    now: Instant,
) -> Result<WaitId> {
    let kind = call.kind();
    state.sound_policy()?;
    let (policy, waits) = (&mut state.policy, &mut state.waits[kind as usize]);
    let Some(sequence) = sequence else {
        waits.make_room()?;
        if let Call::Close(mode) = call {
            policy.close(mode, now);
        }
        let id = waits.add(None, waiter);
        issued(id | if kind == Kind::Next { NEXT_TICKET } else { CLOSE_TICKET });
        return Ok(id);
    };
    let offered = waits.make_room().and_then(|()| policy.offer(sequence, now));
    let offered = offered.inspect_err(|_| policy.count_refusal())?;
    let id = waits.add(Some(offered), waiter);
    policy.set_wait(offered, id);
    issued(policy.sequence(offered).ticket);
    if !policy.has_room() && policy.displace_for(offered, now) {
        state.accept(id, now);
    }
    Ok(id)
}

fn lend(outcome: Outcome<Handle>, shell: &Handle) -> Result<Option<Step>> {
    Ok(outcome?.map(|mut step| {
        step[0].generator = Some(shell.clone());
        step[0].loan = Loan::new(shell.listing.family());
        Step(step)
    }))
}

impl Step {
    pub fn family(&self) -> Family {
        self.0[0].generator.as_ref().map_or(Family::NONE, |shell| shell.listing.family())
    }

    /// A released step's memory is the generator's again, so the host must not use it.
    pub fn plan(&mut self) -> Result<&mut Plan> {
        let [step] = &mut *self.0;
        match step.generator {
            Some(_) => Ok(&mut step.plan),
            None => Err(Status::InvalidArgument.because(c"the step has been released")),
        }
    }

    /// The step is released whatever this returns.
    pub fn release(mut self) -> Result<()> {
        let shell = self.0[0].generator.take().expect("a step is released once");
        self.0[0].loan = Loan::default();
        match shell.change(Instant::NEVER, |state, now| state.release(self.0, now))? {
            Some(index) => bail!(InvalidState, "work item {index} got no token, so it has failed"),
            None => Ok(()),
        }
    }
}
