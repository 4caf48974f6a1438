mod definitions;
mod start;
