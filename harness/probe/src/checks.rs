//! The ids of the checks that the oracles make. The harness has their levels, titles and hints.

macro_rules! checks {
    ($($name:ident = $id:literal;)*) => {
        $(#[doc = $id] pub const $name: &str = $id;)*
        /// Every id that a finding can have, apart from those of the wire rules.
        pub const ALL: &[&str] = &[$($name),*];
    };
}

checks! {
    GENERATED = "probe/input-generated";
    SURVIVES = "probe/survives";
    HANDLES_EXCEPTIONS = "probe/no-unhandled-exception";
    REFUSES_INVALID = "probe/refuses-invalid-input";
    EXPLAINS_REFUSAL = "probe/refusal-explained";
    SETS_IS_ERROR = "probe/failure-sets-is-error";
    OMITTED_ARGUMENTS = "probe/omitted-arguments";
    LOOSE_ARGUMENTS = "probe/loose-arguments";
    OUTPUT_FITS = "probe/output-fits-schema";
    FINITE_NUMBERS = "probe/finite-numbers";
    VALUES_SERIALIZED = "probe/values-serialized";
    MEDIA_TYPE = "probe/media-matches-type";
    NO_STACK_TRACE = "probe/no-stack-trace";
    NO_SECRET = "probe/no-secret-leak";
    RESULT_SIZE = "probe/result-fits-hosts";
    HAS_CONTENT = "probe/success-has-content";
    USABLE = "probe/listed-is-usable";
    CREATED_READABLE = "probe/created-is-readable";
    WRITE_READS_BACK = "probe/write-reads-back";
    LEAVES_THE_REST = "probe/write-leaves-the-rest";
    REFUSED_WRITE = "probe/refused-write-changes-nothing";
    DELETED_GONE = "probe/deleted-is-gone";
    MISSING_RECORD = "probe/missing-record-refused";
    PATH_INSIDE = "probe/path-stays-inside";
    LIMIT = "probe/limit-is-applied";
    FILTER = "probe/filter-is-applied";
    SORT = "probe/sort-is-applied";
    PAGES = "probe/pages-join";
    TOTAL = "probe/total-counts";
    SQL_INTACT = "probe/sql-stays-intact";
    HAS_EFFECT = "probe/argument-has-effect";
    NOT_BLOCKING = "probe/does-not-block";
    CANCELLATION = "probe/silent-after-cancel";
    WORKS_AFTER_CANCEL = "probe/works-after-cancel";
    READ_ONLY = "probe/read-only-hint";
    IDEMPOTENT = "probe/idempotent-hint";
    CONCURRENT_REPLIES = "probe/concurrent-calls-answered";
    CONCURRENT_WRITES = "probe/concurrent-writes-kept";
    CONCURRENT_RESULTS = "probe/concurrent-results-apart";
    SURVIVES_RESTART = "probe/write-survives-restart";
    NO_GROWTH = "probe/no-resource-leak";
    RESTS = "probe/rests-when-idle";
    UPSTREAM_FAILURE = "upstream/failure-sets-is-error";
    ARGUMENT_ESCAPED = "upstream/argument-escaped";
    RETRIES_BOUNDED = "upstream/retries-bounded";
    REQUESTS_TIME_OUT = "upstream/requests-time-out";
}
