//! A tree as a job object, which Windows empties when its last handle closes.

use std::io;
use std::process::ExitStatus;

use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};
use tokio::process::Command;

const CREATE_NO_WINDOW: u32 = 0x0800_0000;

#[derive(Debug)]
pub struct Tree(Box<dyn ChildWrapper>);

impl Tree {
    pub fn spawn(command: Command) -> io::Result<Self> {
        let mut command = CommandWrap::from(command);
        command.wrap(CreationFlags(CREATE_NO_WINDOW)).wrap(KillOnDrop).wrap(JobObject);
        command.spawn().map(Self)
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        // The job object's own `wait` would also wait for every descendant.
        self.0.inner_mut().wait().await
    }

    pub async fn stop(&mut self) {
        let _ = self.0.start_kill();
        let _ = self.0.wait().await;
    }
}
