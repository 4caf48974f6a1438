use super::ServiceConfig;

pub fn routes(_config: &mut ServiceConfig) {}
