//! Clients of the shared objects, and a checker for each kind.
//!
//! They call a member's [`Objects`](larder_net::cp::Objects) on its own machine, a network's delay
//! away. Like Hazelcast's clients, they send a repeatable call again to any member until it is
//! answered, so that its twins may be anywhere.

mod checker;
mod habits;
mod visitor;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::sleep;

pub(super) use self::checker::Checker;
use self::habits::HABITS;
pub use self::visitor::{Session, Visitor};
use super::time::millis;
use super::world::World;

/// The running clients.
pub struct ObjectWorkload {
    world: World,
    is_over: Arc<AtomicBool>,
    workers: Vec<JoinHandle<()>>,
}

impl ObjectWorkload {
    /// The first call comes after `delay`, and founds the group.
    pub fn start(world: &World, delay: Duration) -> Self {
        let (mut random, is_over) = (world.random(), Arc::<AtomicBool>::default());
        let habits: Vec<_> = (0..random.within(1..5))
            .map(|_| random.pick(&HABITS))
            .collect();
        let nap_max_millis = random.pick(&[300, 700, 1500]);
        let hire = |_| {
            let (habits, is_over) = (habits.clone(), is_over.clone());
            let (mut visitor, mut random) = (world.visitor(), world.random());
            visitor.patience = millis(random.pick(&[30, 400, 3000]));
            let world = world.clone();
            tokio::spawn(async move {
                sleep(delay).await;
                while !is_over.load(Relaxed) {
                    visitor.indulge(random.pick(&habits)).await;
                    // Races lie close to faults.
                    let nap = sleep(millis(random.within(0..nap_max_millis)));
                    tokio::select! {
                        biased;
                        () = nap => {}
                        () = world.until_struck() => {}
                    }
                }
                visitor.leave().await;
            })
        };
        Self {
            workers: (0..random.within(2..5)).map(hire).collect(),
            world: world.clone(),
            is_over,
        }
    }

    /// On a healed cluster. It demands that everything is given back, by the dead too.
    pub async fn finish(self) {
        self.is_over.store(true, Relaxed);
        for worker in self.workers {
            worker.await.expect("a panic ends the run");
        }
        self.world.visitor().take_stock().await;
    }
}
