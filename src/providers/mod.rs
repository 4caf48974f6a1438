//! Providers: each turns a delivery into one call, and the answer into an [`Outcome`](crate::model::Outcome).
