// The JSON of the unified API, as far as the page uses it, and the page's own state.

/**
 * @typedef {object} Status
 * @property {string} version
 * @property {string} started_at
 * @property {string} now
 * @property {?string} timezone
 * @property {?string} journal_error
 * @property {Concern[]} attention
 * @property {Record<string, Broker>} brokers
 * @property {Service[]} services
 * @property {Notifier[]} notifiers
 * @property {Order[]} unresolved
 * @property {Job[]} jobs
 *
 * @typedef {object} Concern
 * @property {boolean} urgent
 * @property {string} section
 * @property {string} title
 * @property {string} advice
 *
 * @typedef {object} Broker
 * @property {?("paper" | "live")} environment
 * @property {"guard" | "observe"} mode
 * @property {"allowed" | "blocked"} entries
 * @property {?string} reason
 * @property {boolean} halted
 * @property {?string} class
 * @property {boolean} plain_api
 * @property {{lane: string, circuit: string, error: ?string, untested: boolean}[]} lanes
 * @property {{endpoint: string, error: string}[]} broken_endpoints
 * @property {Feed[]} feeds
 * @property {?string} fallback
 * @property {?Holdings} holdings
 * @property {OpenExit[]} open_exits
 *
 * @typedef {object} Feed
 * @property {string} name
 * @property {"prices" | "news" | "orders"} carries
 * @property {"idle" | "connecting" | "live" | "bridging" | "down"} state
 * @property {?string} error
 * @property {(string | null)[]} listeners
 *
 * @typedef {object} OpenExit
 * @property {string} id
 * @property {?string} service
 * @property {?string} symbol
 * @property {?string} side
 * @property {?string} quantity
 * @property {boolean} stop
 * @property {?string} trigger
 * @property {string} state
 * @property {string} since
 *
 * @typedef {object} Holdings
 * @property {string} at
 * @property {boolean} orders_since
 * @property {Holding[]} positions
 *
 * @typedef {object} Holding
 * @property {string} symbol
 * @property {?string} account
 * @property {string} quantity
 * @property {"none" | "partial" | "unknown" | "covered"} stop
 * @property {string} covered
 * @property {string[]} stop_prices
 *
 * @typedef {object} Service
 * @property {?string} name
 * @property {?string} last_seen
 * @property {{calls: number, entries: number, exits: number, refusals: number}} last_hour
 * @property {Record<string, string>} halted
 * @property {{kind: string}[]} concerns
 * @property {boolean} could_bypass
 *
 * @typedef {object} Notifier
 * @property {string} name
 * @property {"working" | "failing" | "dead"} state
 * @property {number} waiting
 * @property {?string} error
 *
 * @typedef {object} Terms
 * @property {?string} symbol
 * @property {?string} account
 * @property {?string} side
 * @property {?string} quantity
 * @property {?string} other_size
 * @property {boolean} whole_position
 * @property {?("market" | "limit" | "stop")} type
 * @property {?string} price
 * @property {?string} trigger
 *
 * @typedef {object} Write
 * @property {string} id
 * @property {string} broker
 * @property {?string} service
 * @property {string} action
 * @property {boolean} exit
 * @property {string[]} targets
 * @property {?Terms} target
 * @property {string[]} symbols
 * @property {string[]} positions
 * @property {?string} client_id
 * @property {?string} order_id
 * @property {string} at
 * @property {string} state
 * @property {?string} followed
 * @property {?string} reason
 * @property {?{until: ?string, blocks: boolean}} owed
 *
 * @typedef {Write & Terms} Order
 *
 * @typedef {object} Job
 * @property {string} name
 * @property {?Run} running
 * @property {string[]} waiting_for
 * @property {?Run} last
 * @property {string[]} next
 *
 * @typedef {object} Run
 * @property {string} due
 * @property {?string} started
 * @property {?string} ended
 * @property {?{kind: string, reason?: string, brokers?: string[]}} result
 *
 * @typedef {object} Incident
 * @property {string} id
 * @property {string[]} brokers
 * @property {string} [endpoint]
 * @property {string} started_at
 * @property {?string} ended_at
 * @property {?string} announced_at
 * @property {number} down_seconds
 * @property {{cause: string, error: string, expected: boolean}} failure
 * @property {{named: string[], unnamed: boolean, known: number}} services
 * @property {{entries_refused: number, exits_failed: number, orders_unknown: number}} trades
 *
 * @typedef {object} Uptime
 * @property {{from: string, to: string}[]} watched
 * @property {number} watched_seconds
 * @property {number} down_seconds
 * @property {number} incidents
 */

/**
 * The parts that come from the store. Each is missing until it has come, and null if it cannot be
 * read.
 * @typedef {object} History
 * @property {?Order[]} [orders]
 * @property {?Incident[]} [incidents]
 * @property {?Record<string, Uptime>} [uptime]
 * @property {?Run[]} [runs] Those of the job that is open.
 *
 * What the reader has chosen to see.
 * @typedef {object} Choices
 * @property {boolean} onlyFailedOrders
 * @property {number} orderLimit
 * @property {boolean} allIncidents
 * @property {string[]} unfolded The long lists that are shown whole.
 * @property {string} [openJob]
 *
 * @typedef {object} State
 * @property {"connecting" | "live" | "lost" | "logged-out" | "login-ended" | "link-spent"} connection
 * @property {Status} [status]
 * @property {History} history
 * @property {Choices} choices
 */

export {};
