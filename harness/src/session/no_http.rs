//! Without the `http` feature every session is on stdio.

use std::rc::Rc;

use super::exchanges::{Exchanges, Posted};
use super::milestones::Milestones;
use super::observer::Observer;
use super::{Exchange, Message, Setup, WaitError};
use crate::run_log::Frame;
use crate::transport::{Link, StopBy};

pub(super) enum Http {}

impl Http {
    pub(super) fn open(_: &Link, _: &Rc<Observer>, _: &Setup, _: &Milestones) -> Option<Self> {
        None
    }

    pub(super) fn id_offset(&self) -> u64 {
        match *self {}
    }

    pub(super) fn has_failed(&self) -> bool {
        match *self {}
    }

    pub(super) fn login_extension(&self) -> Option<&'static str> {
        match *self {}
    }

    pub(super) fn post(&mut self, _: Vec<u8>, _: Frame, _: &[Rc<Exchange>], _: &Milestones) {}

    pub(super) fn stop(&mut self, _: StopBy, _: &Milestones) {}

    pub(super) fn place(&mut self, _: u64, _: &Message, _: &Exchanges) -> bool {
        match *self {}
    }

    pub(super) fn posted(&self, _: u64) -> Option<Posted> {
        match *self {}
    }

    pub(super) fn explain(&self, _: WaitError) -> Option<String> {
        match *self {}
    }
}
