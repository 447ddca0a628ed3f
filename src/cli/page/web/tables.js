// The snapshot's tables, to sort and to search.

const FOLDED_ROWS = 12;

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} key
 * @property {(value: Row[string]) => string} [format] for a figure
 */

/**
 * @typedef {object} View
 * @property {string} title
 * @property {string} table
 * @property {Column[]} names
 * @property {Column[]} figures
 */

/** @type {(title: string, key: string) => Column} */
const bytesColumn = (title, key) => ({ title, key, format: formatBytes });

/** @type {(title: string, key: string) => Column} */
const countColumn = (title, key) => ({ title, key, format: formatCount });

const POOL_COLUMN = { title: "Pool", key: "pool" };
const EVENT_COLUMN = { title: "Event", key: "event_name" };
const ORPHAN_COLUMN = bytesColumn("Orphaned", "orphan_bytes");
const INHERITED_COLUMNS =
  totals.inherited_bytes ? [bytesColumn("Inherited", "inherited_bytes")] : [];
const SUMMARY_COLUMNS = [
  bytesColumn("Live", "current_number_of_bytes_used"),
  countColumn("Blocks", "current_count_used"),
  bytesColumn("Peak", "high_number_of_bytes_used"),
  bytesColumn("Peak error", "high_bytes_error"),
  countColumn("Allocations", "count_alloc"),
];

/** @type {View[]} */
const VIEWS = [
  {
    title: "Processes", table: "processes",
    names: [{ title: "Pid", key: "pid" }, { title: "Parent", key: "parent_pid" },
      { title: "Command", key: "command" }, { title: "Title", key: "title" },
      { title: "State", key: "state" }],
    figures: [...SUMMARY_COLUMNS.slice(0, 3), bytesColumn("Inherited", "inherited_bytes"),
      bytesColumn("Mapped", "mapped_bytes"), bytesColumn("RSS", "rss_bytes"),
      bytesColumn("PSS", "pss_bytes")],
  },
  {
    title: "Pools", table: "memory_summary_by_pool", names: [POOL_COLUMN],
    figures: [...SUMMARY_COLUMNS, ...INHERITED_COLUMNS, ORPHAN_COLUMN,
      countColumn("Threads", "threads_live"), countColumn("Exited", "threads_exited")],
  },
  {
    title: "Lines", table: "lines", names: [{ title: "Line", key: "name" }, POOL_COLUMN],
    figures: [bytesColumn("Live", "live_bytes"), bytesColumn("±", "live_error"),
      bytesColumn("At the peak", "peak_bytes"), countColumn("Allocations", "allocations"),
      countColumn("±", "allocations_error"), countColumn("Temporary", "temporaries"),
      { title: "Mean lifetime", key: "lifetime_ns", format: formatLifetime }],
  },
  {
    title: "Events", table: "memory_summary_global_by_event_name", names: [EVENT_COLUMN],
    figures: [...SUMMARY_COLUMNS, ...INHERITED_COLUMNS, ORPHAN_COLUMN],
  },
  {
    title: "Pools by event", table: "memory_summary_by_pool_by_event_name",
    names: [POOL_COLUMN, EVENT_COLUMN], figures: [...SUMMARY_COLUMNS, ORPHAN_COLUMN],
  },
  {
    title: "Threads", table: "memory_summary_by_thread",
    names: [{ title: "Thread", key: "thread_id" }, { title: "OS id", key: "thread_os_id" },
      { title: "Name", key: "thread_name" }, POOL_COLUMN],
    figures: [...SUMMARY_COLUMNS, bytesColumn("Freed by others", "bytes_free_by_others")],
  },
  {
    title: "Accounts", table: "memory_summary_by_account",
    names: [{ title: "User", key: "user" }, { title: "Host", key: "host" }],
    figures: SUMMARY_COLUMNS,
  },
  {
    title: "Handoffs", table: "memory_handoffs",
    names: [{ title: "Allocated by", key: "from_pool" }, { title: "Freed by", key: "to_pool" }],
    figures: [bytesColumn("Bytes", "bytes"), countColumn("Blocks", "count")],
  },
  {
    title: "Types", table: "memory_types", names: [{ title: "Type", key: "type" }],
    figures: [bytesColumn("Live", "bytes"), countColumn("Blocks", "count"),
      bytesColumn("Lost", "lost_bytes")],
  },
].filter(({ title, table }) => title === "Pools" || tables[table].count > 0);

/** @type {(a: Row[string], b: Row[string]) => number} */
const compareCells = (a, b) => (typeof a === "string" || typeof b === "string" ?
  String(a || "").localeCompare(String(b || ""), "en", { numeric: true }) : (a || 0) - (b || 0));

class Tables {
  constructor() {
    this.view = VIEWS[0];
    this.order = { column: this.view.figures[0], sign: -1 };
    this.search = "";
    this.isUnfolded = false;
    this.body = html("div");
    fill(byId("tables"),
      html("div", { class: "title" },
        choice(VIEWS.map((view) => view.title), 0, (position) => {
          this.view = VIEWS[position];
          this.order = { column: this.view.figures[0], sign: -1 };
          this.draw();
        }),
        searchBox("Find a name", (text) => {
          this.search = text;
          this.draw();
        })),
      this.body);
  }

  /** @param {Column} column */
  head(column) {
    const isChosen = column === this.order.column;
    const sort = () => {
      this.order = { column, sign: isChosen ? -this.order.sign : column.format ? -1 : 1 };
      this.draw();
      /** @type {HTMLElement} */ (this.body.querySelector("th [aria-pressed=true]")).focus();
    };
    return button({ "aria-pressed": isChosen }, sort, column.title,
      isChosen && (this.order.sign < 0 ? " ↓" : " ↑"));
  }

  draw() {
    const { rows, count } = tables[this.view.table];
    const [names, figures] = [this.view.names, this.view.figures].map((columns) =>
      columns.filter(({ key }, i) => i === 0 || rows.some((row) => row[key] !== undefined)));
    const { column, sign } = this.order;
    const most = Math.max(...rows.map((row) => Number(row[figures[0].key] || 0)));
    const found = rows
      .filter((row) =>
        names.some(({ key }) => formatName(row[key]).toLowerCase().includes(this.search)))
      .sort((a, b) => sign * compareCells(a[column.key], b[column.key]));
    const shown = this.isUnfolded ? found : found.slice(0, FOLDED_ROWS);
    /** @type {(row: Row) => Child[]} */
    const cells = (row) => [
      ...names.map(({ key }) => nameTag(row[key])),
      ...figures.map(({ key, format = String }, position) => html("span",
        { title: row[key] === undefined ? "not known" : Number(row[key]).toLocaleString("en-US") },
        position === 0 && meter(Number(row[key]), most),
        (position === 0 ? roughly : String)(format(row[key])))),
    ];
    const toggle = () => {
      this.isUnfolded = !this.isUnfolded;
      this.draw();
      /** @type {HTMLElement} */ (this.body.querySelector(".plain")).focus({ preventScroll: true });
    };

    fill(this.body,
      grid([...names, ...figures].map((one) => this.head(one)),
        shown.map(cells), names.length),
      found.length === 0 && note(this.search ? "No name has that in it." : "No rows."),
      found.length > FOLDED_ROWS && button({ class: "plain" }, toggle,
        this.isUnfolded ? "Show fewer" : `Show all ${found.length} rows`),
      count > rows.length && note(`The page keeps the ${rows.length} largest of `,
        `${formatCount(count)} rows. `, code("heapledger sql"), " has them all."),
      this.view.table === "lines" && note("A line adds up its call stacks. ± is a 95% interval. ",
        "A temporary block was freed before its thread's next allocation."),
      recording.is_estimated && note("In light mode, these bytes and blocks are estimates."),
      figures.includes(ORPHAN_COLUMN) && rows.some((row) => row.orphan_bytes) &&
        note("Orphaned bytes are live, but their thread has exited or unclaimed them."));
  }
}
