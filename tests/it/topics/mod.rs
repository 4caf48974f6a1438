mod fan_out;
mod ordering;
mod pull;
