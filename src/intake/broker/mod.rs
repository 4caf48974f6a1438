//! Taking messages from a broker.
