mod alarms;
mod health;
mod isolation;
mod limits;
mod overload;
mod routes;
mod turns;
