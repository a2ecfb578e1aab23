//! Running a scenario through stateright.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::LazyLock;

use stateright::{Checker, HasDiscoveries, Model};

use crate::scenario::Scenario;
use crate::world::properties::Property;
use crate::world::table::{GOALS, goals};
use crate::world::{Run, Step, World};

static GOAL_NAMES: LazyLock<Vec<String>> = LazyLock::new(|| goals().collect());
const NOTHING_BROKEN: &str = "no property is broken";

/// What the exploration of one scenario showed.
#[derive(Debug)]
pub struct Report {
    /// The distinct states in which more than one thing can happen, or nothing.
    pub states: usize,
    /// The moves between them.
    pub transitions: usize,
    /// The cells of the table and the limits that some run reached.
    pub reached: BTreeSet<&'static str>,
    /// A run that breaks a property. The exploration stops there.
    pub counterexample: Option<Counterexample>,
}

/// A run that breaks a property.
#[derive(Debug)]
pub struct Counterexample {
    /// Which.
    pub property: Property,
    /// What is wrong at its end.
    pub how: String,
    /// What happened, each line with its time in milliseconds.
    pub trace: Vec<String>,
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{:?} is broken: {}", self.trace.join("\n"), self.property, self.how)
    }
}

/// A `sometimes` property for each of these bits, since stateright takes no closure.
macro_rules! sometimes {
    ($($bit:literal)*) => {
        [$(stateright::Property::sometimes(&GOAL_NAMES[$bit], |_, world: &World| {
            world.reached & (1 << $bit) != 0
        })),*]
    };
}

impl Model for Scenario {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        vec![World::new(self)]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        steps.extend(world.steps(self));
    }

    fn next_state(&self, world: &World, step: Step) -> Option<World> {
        let mut run = Run { scenario: self, world: world.clone(), trace: None };
        run.advance(step);
        Some(run.world)
    }

    fn properties(&self) -> Vec<stateright::Property<Self>> {
        let goals: [_; GOALS] = sometimes!(
            0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19
            20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41
        );
        let always =
            stateright::Property::always(NOTHING_BROKEN, |_, world: &World| world.broken.is_none());
        goals.into_iter().chain([always]).collect()
    }
}

/// Explores every run of a scenario, breadth first.
pub fn check(scenario: &Scenario) -> Report {
    let options = scenario.clone().checker().finish_when(HasDiscoveries::AnyFailures);
    let checker = options.spawn_bfs().join();
    let mut discoveries = checker.discoveries();
    let failure = discoveries.remove(NOTHING_BROKEN);
    Report {
        states: checker.unique_state_count(),
        transitions: checker.state_count(),
        reached: discoveries.into_keys().collect(),
        counterexample: failure.and_then(|path| replay(scenario, path.into_actions())),
    }
}

fn replay(scenario: &Scenario, steps: Vec<Step>) -> Option<Counterexample> {
    let mut run = Run { scenario, world: World::new(scenario), trace: Some(Vec::new()) };
    steps.into_iter().for_each(|step| run.advance(step));
    let (property, how) = run.world.broken?;
    Some(Counterexample { property, how, trace: run.trace? })
}
