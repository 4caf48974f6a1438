//! A server in a child process, and what the system says that it uses.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use crate::wire::number_after;

/// Killed with -9 when dropped.
pub struct Process(Child);

impl Process {
    /// Waits for a first line that ends in the server's URL.
    pub fn listening(command: &mut Command) -> (Self, SocketAddr) {
        let mut process = Self(command.stdout(Stdio::piped()).spawn().expect("the server starts"));
        let mut line = String::new();
        BufReader::new(process.0.stdout.as_mut().expect("its output is piped"))
            .read_line(&mut line)
            .expect("a first line");
        let address = line.trim().rsplit("http://").next().and_then(|address| address.parse().ok());
        (process, address.unwrap_or_else(|| panic!("the server did not start: {line}")))
    }

    pub fn kill(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{file}", self.0.id())).expect("Linux's /proc")
    }

    fn megabytes(&self, field: &str) -> f64 {
        let status = self.read("status").replace([' ', '\t'], "");
        number_after(status.as_bytes(), field.as_bytes()).unwrap_or_default() as f64 * 1024.0 / 1e6
    }

    pub fn memory(&self) -> f64 {
        self.megabytes("VmRSS:")
    }

    /// Without the pages of the program's own file.
    pub fn private_memory(&self) -> f64 {
        self.megabytes("RssAnon:")
    }

    pub fn peak_memory(&self) -> String {
        format!("{:.0} MB", self.megabytes("VmHWM:"))
    }

    pub fn cpu_seconds(&self) -> f64 {
        self.read("stat")
            .split(' ')
            .skip(13)
            .take(2)
            .filter_map(|ticks| ticks.parse::<f64>().ok())
            .sum::<f64>()
            / 100.0
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
