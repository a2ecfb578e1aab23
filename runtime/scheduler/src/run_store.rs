//! What the scheduler keeps in the store: a claim for each run, and each job's progress.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::Context;
use mamori_core::clock::after;
use mamori_core::store::{
    Document, Index, Query, Store, StoreError, WriteBehind, bounded, readable,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::schedule::LEAD;
use crate::{InheritedRun, Run, RunCause, RunResult};

/// How long a shared store has to answer. A local one has only [`LEAD`].
const SHARED_STORE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long past its timeout another machine's run is still believed to be going.
const OVERRUN: Duration = Duration::from_secs(60);
/// How many rows may wait for a store that is down before runs are left out of the history.
const UNSAVED_LIMIT: usize = 10_000;
/// How often a store that failed is tried again.
pub const RETRY: Duration = Duration::from_secs(1);

/// How far a job has got.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Progress {
    pub job: String,
    /// The fingerprint of the timetable that `through` refers to.
    pub timetable: String,
    /// Every time up to this one has been run or reported.
    pub through: Timestamp,
    pub last: Option<Run>,
}

impl Document for Progress {
    const KIND: &'static str = "job";

    fn index(&self) -> Index {
        let (id, owner) = (self.job.clone(), self.job.clone());
        Index { id, owner, at: self.through, open: true, ..Index::default() }
    }
}

/// A run, and who claimed it.
#[derive(Serialize, Deserialize)]
struct Claim {
    run: Run,
    machine: String,
    /// Which of that machine's starts.
    #[serde(rename = "life")]
    start_id: String,
}

impl Document for Claim {
    const KIND: &'static str = "job-run";

    fn index(&self) -> Index {
        let Run { job, due, .. } = &self.run;
        let id = match self.run.cause {
            RunCause::Schedule => format!("{job}@{due}"),
            RunCause::Start => format!("{job}@{due}/start/{}", self.start_id),
            RunCause::Manual => format!("{job}@{due}/manual/{}", self.start_id),
        };
        let open = self.run.result.is_none();
        // One run of a job holds this key, which keeps machines from overlapping.
        let key = open.then(|| "running".to_owned());
        Index { id, owner: job.clone(), key, reference: None, at: *due, open }
    }
}

pub struct RunStore {
    store: Arc<dyn Store>,
    machine: String,
    start_id: String,
    /// The latest scheduled time that each job has tried to claim since the scheduler started.
    latest: Mutex<BTreeMap<String, Timestamp>>,
    unsaved: WriteBehind,
    /// Skipped runs whose claims went unanswered, and may have been made all the same.
    unanswered: Mutex<VecDeque<Run>>,
    /// The job and time of each run that was going on in another process at the start.
    inherited: Mutex<Vec<(String, Timestamp)>>,
}

impl RunStore {
    pub fn new(store: Arc<dyn Store>, context: &Context) -> Self {
        let machine = context.daemon_id();
        let start_id = context.random.id(context.clock.now());
        let unsaved = WriteBehind::new(store.clone(), UNSAVED_LIMIT);
        let (latest, unanswered, inherited) = Default::default();
        Self { store, machine, start_id, latest, unsaved, unanswered, inherited }
    }

    pub fn start_id(&self) -> &str {
        &self.start_id
    }

    /// Keeps [`Self::restore`] from marking a run as interrupted.
    pub fn inherit(&self, run: &Run) {
        self.inherited.lock().push((run.job.clone(), run.due));
    }

    pub fn is_inherited(&self, run: &Run) -> bool {
        self.inherited.lock().iter().any(|(job, due)| (job, *due) == (&run.job, run.due))
    }

    /// Queues the new state of a run that an earlier start claimed.
    pub fn save_inherited(&self, InheritedRun { run, start_id }: &InheritedRun) {
        self.save(&Claim { start_id: start_id.clone(), ..self.claim_of(run) });
    }

    /// How long anything waits for the store.
    pub fn store_timeout(&self) -> Duration {
        if self.store.is_shared() { SHARED_STORE_TIMEOUT } else { LEAD }
    }

    /// Each job's progress, and the runs that this machine left unfinished before a restart.
    pub async fn restore(&self) -> Result<(Vec<Progress>, Vec<Run>), StoreError> {
        let open = Query { open: true, ..Query::default() };
        let progress = self.store.load::<Progress>(open.clone()).await?;
        let mut runs = Vec::new();
        for mut claim in self.store.load::<Claim>(open).await? {
            if self.is_ours(&claim) && claim.start_id != self.start_id {
                runs.push(claim.run.clone());
                if !self.is_inherited(&claim.run) {
                    claim.run.result = Some(RunResult::Interrupted);
                    self.save(&claim);
                }
            }
        }
        Ok((progress, runs))
    }

    /// A job's latest runs, newest first.
    pub async fn runs(&self, job: &str, limit: usize) -> Result<Vec<Run>, StoreError> {
        // These are read first, so that a run on its way to the store is not missed in both.
        let unsaved: Vec<Claim> = readable(&self.unsaved.pending(Claim::KIND));
        let query = Query { limit: Some(limit), ..Query::owner(job) };
        let stored = bounded(self.store.load::<Claim>(query)).await?;
        let claims = stored.into_iter().chain(unsaved).filter(|claim| claim.run.job == job);
        let latest: BTreeMap<_, _> = claims.map(|claim| (claim.index().id, claim.run)).collect();
        let mut runs: Vec<_> = latest.into_values().collect();
        runs.sort_by_key(|run| Reverse(run.due));
        runs.truncate(limit);
        Ok(runs)
    }

    /// Claims a run that is about to start or, if it has a result, to be reported as skipped.
    /// The error says why it is not ours.
    pub async fn claim(
        &self,
        run: &Run,
        timeout: Duration,
        now: Timestamp,
    ) -> Result<(), RunResult> {
        let claim = self.claim_of(run);
        let is_repeat = self.note_time(run);
        let answer =
            tokio::time::timeout(self.store_timeout(), self.try_claim(&claim, timeout, now)).await;
        match answer.unwrap_or_else(|_| Err(StoreError("the store did not answer".to_owned()))) {
            Ok(refusal) => refusal.map_or(Ok(()), Err),
            Err(StoreError(reason)) if self.store.is_shared() || is_repeat => {
                let result = RunResult::Unclaimed { reason };
                let mut unanswered = self.unanswered.lock();
                if unanswered.len() < UNSAVED_LIMIT {
                    unanswered.push_back(run.clone().ending(result.clone(), now));
                }
                Err(result)
            }
            Err(error) => {
                tracing::warn!(job = run.job, %error, "a run goes ahead without its claim");
                self.save(&claim);
                Ok(())
            }
        }
    }

    /// Whether the clock has gone back over this run, so that only the store knows if it is new.
    fn note_time(&self, run: &Run) -> bool {
        if run.cause != RunCause::Schedule || run.result.is_some() {
            return false;
        }
        let mut latest = self.latest.lock();
        let latest = latest.entry(run.job.clone()).or_insert(Timestamp::MIN);
        run.due <= std::mem::replace(latest, run.due.max(*latest))
    }

    /// Makes the claim, and says why if it is lost.
    async fn try_claim(
        &self,
        claim: &Claim,
        timeout: Duration,
        now: Timestamp,
    ) -> Result<Option<RunResult>, StoreError> {
        let Some(holder) = self.store.claim_for(claim, None).await? else { return Ok(None) };
        let holder_id = holder.index().id;
        if holder_id == claim.index().id {
            // A run that we called missed only comes due again if the clock was ahead at the time.
            let was_missed = matches!(holder.run.result, Some(RunResult::Missed { .. }));
            let is_new =
                claim.run.cause == RunCause::Manual || was_missed && claim.run.result.is_none();
            let is_free = is_new && self.is_ours(&holder);
            return Ok((!is_free).then_some(RunResult::Elsewhere));
        }
        let began = holder.run.started.unwrap_or(holder.run.due);
        if !self.is_ours(&holder) && now < after(began, timeout.saturating_add(OVERRUN)) {
            return Ok(Some(RunResult::StillRunning));
        }
        Ok(self.store.claim_for(claim, Some(holder_id)).await?.map(|_| RunResult::Elsewhere))
    }

    /// Queues the new state of a run that we claimed.
    pub fn save_run(&self, run: &Run) {
        self.save(&self.claim_of(run));
    }

    /// Queues a document for [`Self::flush`].
    pub fn save<D: Document>(&self, document: &D) {
        match document.to_row() {
            Ok(row) => self.unsaved.put(row),
            Err(error) => tracing::error!(%error, "a job's record cannot be stored"),
        }
    }

    /// Writes what is queued. It stays queued until that has worked.
    pub async fn flush(&self) -> Result<(), StoreError> {
        self.release_unanswered().await?;
        self.unsaved.flush().await.map(drop)
    }

    /// Flushes after every change, for ever.
    pub async fn save_loop(&self) {
        loop {
            match self.flush().await {
                Ok(()) => self.unsaved.wait_for_work().await,
                Err(_) => tokio::time::sleep(RETRY).await,
            }
        }
    }

    /// Closes each unanswered claim that was made, so that it neither holds the job nor looks like
    /// a run that crashed. The row may as well be another machine's, so it is read first.
    async fn release_unanswered(&self) -> Result<(), StoreError> {
        loop {
            let Some(run) = self.unanswered.lock().front().cloned() else { return Ok(()) };
            let query = Query { open: true, ..Query::id(&self.claim_of(&run).index().id) };
            let held = self.store.load::<Claim>(query).await?;
            if held.iter().any(|held| self.is_ours(held) && held.run.started.is_none()) {
                self.save_run(&run);
            }
            self.unanswered.lock().pop_front_if(|front| *front == run);
        }
    }

    fn claim_of(&self, run: &Run) -> Claim {
        Claim { run: run.clone(), machine: self.machine.clone(), start_id: self.start_id.clone() }
    }

    fn is_ours(&self, claim: &Claim) -> bool {
        !self.store.is_shared() || claim.machine == self.machine
    }
}
