//! Order by key over two nodes, under seeded failures.

use std::time::Duration;

use futures_util::future::join_all;

use super::chaos::{Lost, Network};
use super::traffic::{self, Arrivals};
use super::*;

const LANES: u64 = 12;
const ROUNDS: u64 = 6;
const PER_LANE_AND_ROUND: u64 = 4;

async fn keeps_order(seed: u64) {
    let (mut first, receiver) = (on_mysql().prepare().await, Receiver::start().await);
    let database = intercept(&mut first, "BELFRY_DATABASE_URL");
    first.boot().await;
    traffic::configure(&first, &receiver).await;
    let mut nodes = [first.second_node().await, first];
    let (arrivals, clients) = (Arrivals::watch(&receiver, seed, 4), nodes.each_ref().map(Belfry::client));
    let mut random = fastrand::Rng::with_seed(seed);

    let mut faults: Vec<_> = (0..ROUNDS).collect();
    random.shuffle(&mut faults);
    for (round, fault) in (0..).zip(faults) {
        let lanes = (0..LANES).map(|lane| {
            let (mut random, clients) = (random.fork(), &clients);
            async move {
                for step in 0..PER_LANE_AND_ROUND {
                    let number = (round * PER_LANE_AND_ROUND + step) * LANES + lane;
                    let message = traffic::message(number, Some(lane.to_string()), &mut random);
                    traffic::hand_in(clients, message, random.usize(..2)).await;
                }
            }
        });
        let (load, node) = (join_all(lanes), &mut nodes[random.usize(..2)]);
        let failure = async {
            tokio::time::sleep(Duration::from_millis(random.u64(10..100))).await;
            match fault {
                0 => {
                    node.kill();
                    node.boot().await;
                }
                1 | 2 => node.restart().await,
                3 => database.break_commit("hook", Lost::Request),
                4 => database.break_commit("hook", Lost::Reply),
                _ => {
                    database.set(Network::Cut);
                    until_dependency(node, "database", false).await;
                    database.set(Network::Working);
                }
            }
        };
        tokio::join!(load, failure);
    }

    let is_pending = async || nodes[0].get("/v1/deliveries?status=pending").await.json["items"] != json!([]);
    until(&format!("nothing is stuck, with seed {seed}"), async || !is_pending().await).await;
    let arrivals = arrivals.lock();
    let found = (arrivals.taken.len() as u64, arrivals.out_of_order, arrivals.under_another_id);
    assert_eq!(found, (LANES * ROUNDS * PER_LANE_AND_ROUND, 0, 0), "seed {seed}");
}

#[tokio::test]
#[ignore = "needs MySQL"]
async fn no_key_is_out_of_order_or_stuck_under_failures_and_restarts() {
    let seeds = std::env::var("BELFRY_TEST_SEEDS").unwrap_or("1,2".into());
    join_all(seeds.split(',').map(|seed| keeps_order(seed.parse().unwrap()))).await;
}
