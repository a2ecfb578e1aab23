//! The kinds of broker that are modelled.

/// What a broker does to stop a second order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BrokerKind {
    /// It refuses a repeated id, nets positions, and has a reduce-only flag.
    IdAndFlag,
    /// It refuses a repeated id, and caps closes.
    IdAndCap,
    /// It caps closes, and has no client id.
    Cap,
    /// It caps closes, and takes one client id twice.
    CapAndLabel,
    /// It nets positions, has no flag, and takes one client id twice.
    Nets,
}

impl BrokerKind {
    /// Every kind.
    pub const ALL: [Self; 5] =
        [Self::IdAndFlag, Self::IdAndCap, Self::Cap, Self::CapAndLabel, Self::Nets];

    pub(crate) fn refuses_repeated_id(self) -> bool {
        matches!(self, Self::IdAndFlag | Self::IdAndCap)
    }

    pub(crate) fn takes_id(self) -> bool {
        self != Self::Cap
    }

    pub(crate) fn nets(self) -> bool {
        matches!(self, Self::IdAndFlag | Self::Nets)
    }
}
