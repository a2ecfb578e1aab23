//! For a program that watches a [`Broker`](crate::Broker): its health, metrics and orders.

pub use mamori_machine::orders::{
    KnownBy, Manual, OrderRecord, OrderState, Owed, ResolveError, StoredOrder,
};
pub use mamori_machine::services::{MOST_SERVICES, ServiceConcern, ServiceCounts, ServiceStatus};
pub use mamori_model::{ExitState, Holding, Holdings, OpenExit, StopCover};

pub use crate::guarded::{
    BrokenEndpoint, BrokerStatus, Concern, ConcernKind, Entries, FeedCondition, FeedSummary,
    HistoryQuery, LATENCY_BUCKETS, LaneMetrics, LaneStatus, Metrics, RelayedFeed, ServiceMonitor,
};
