// What pagedata.go writes as JSON. A frame is a function, a process, or the mark of a cut stack.
// Kinds, tiers, files, processes, threads and frames are known by their index.

interface Data {
  /** "nanoseconds", or the event that was counted. */
  unit: string;
  /** The length of a slice of the run, in milliseconds, and their number. */
  slice: number;
  slices: number;
  runs: number;
  noSources: boolean;
  kinds: string[];
  tiers: string[];
  files: string[];
  processes: { name: string; pid: number; run: number }[];
  threads: { name: string; tid: number; process: number }[];
  /** Functions come first. Only they have a kind, and the file and line at which they start. */
  frames: { labels: string[]; kinds: number[]; files: number[]; lines: number[] };
  details: Detail[];
}

interface Detail {
  frame: number;
  listings?: Listing[];
  notes?: Note[];
}

interface Listing {
  file: number;
  missing?: boolean;
  rows: { line: number; text: string; total?: number; notes?: Note[] }[];
}

interface Note {
  kind: string;
  text: string;
}

// What profile.js makes of the numbers.

/** Who pays for a sample. A helper of -1 is none, and so is a line of 0. */
interface Charge {
  kind: number;
  tier: number;
  frame: number;
  helper: number;
  file: number;
  line: number;
}

interface Compilation {
  slice: number;
  frame: number;
  tier: number;
  process: number;
}

/** In the order of their paths. */
interface Samples {
  path: Int32Array;
  charge: Int32Array;
  thread: Int32Array;
  slice: Int32Array;
  value: Float64Array;
}

/**
 * The call tree's nodes, in preorder. A path leads to a node at which samples end, and paths are in
 * preorder too. So the paths through a node are a range, and its time is the difference of two sums.
 */
interface Tree {
  frame: Uint16Array | Int32Array;
  /** -1 at the root. */
  parent: Int32Array;
  from: Int32Array;
  to: Int32Array;
  /** 1 for a node of the runtime that lies above one of the program or a library. */
  between: Uint8Array;
  /** For each path and one more, the first node that no earlier path has. */
  firstNode: Int32Array;
}

interface Profile extends Data {
  charges: Charge[];
  /** For each charge, the first with the same function and tier, or line. */
  byTier: Int32Array;
  byLine: Int32Array;
  compilations: Compilation[];
  samples: Samples;
  tree: Tree;
  total: number;
  /** For each path and one more, the time of all paths before it. */
  sums: Float64Array;
}

// The view, which the address holds. -1 chooses nothing.

/** A way to arrange stacks as a graph. */
interface Arrangement {
  up: boolean;
  runtime: boolean;
  /** The function at the root. */
  focus: number;
}

/** A frame of a graph, by the frames that lead to it. */
interface Zoom extends Arrangement {
  frames: number[];
}

interface Filter {
  /** In milliseconds. */
  from: number;
  to: number;
  process: number;
  thread: number;
  kind: number;
  tier: number;
  focus: number;
  zooms: Zoom[];
}

interface State extends Filter, Arrangement {
  search: string;
  selected: number;
  byTotal: boolean;
  programOnly: boolean;
  byTier: boolean;
  rows: number;
  /** The view of compilations: the history, or else a function of Code and two of its compilations. */
  history: boolean;
  code: number;
  left: number;
  right: number;
}

/** A filter as tables. The ways in which a thread or a charge fails it are bits. */
interface Sieve {
  /** For each path, how many of the zooms it passes. */
  passed: Uint8Array;
  zooms: number;
  threadFails: Uint8Array;
  chargeFails: Int32Array;
  kindOf: Int32Array;
  tierOf: Int32Array;
  /** In slices. */
  from: number;
  to: number;
}

/** The figures of the samples that pass a filter. */
interface Figures {
  total: number;
  /** As Profile.sums. */
  sums: Float64Array;
  byCharge: Float64Array;
  self: Float64Array;
  totals: Float64Array;
  /** Each of these leaves out the filter on itself, so that the other choices stay in view. */
  kinds: Float64Array;
  tiers: Float64Array;
  threads: Float64Array;
  /** By slice, then by kind or tier. */
  kindsInTime: Float64Array;
  tiersInTime: Float64Array;
  /** For each function, the tier with most of its own time, and a charge of such a line; or -1. */
  topTier: Int32Array;
  topLine: Int32Array;
}

/** A frame of the flame graph. x and weight are times. */
interface Cell {
  frame: number;
  x: number;
  weight: number;
  depth: number;
  parent: Cell | null;
  /** For each of the nodes that it merges: the node, and the range of paths that it stands for. */
  members: Int32Array;
}

interface Matches {
  /** 1 for each frame that matches. */
  has: Uint8Array;
  /** The time with any of them on the stack. */
  total: number;
}

/** All that the parts of the page draw. */
interface View {
  profile: Profile;
  state: State;
  figures: Figures;
  matches: Matches | null;
  /** The functions of the table, in order. */
  order: number[];
  /** The function in detail: the chosen one, or else the first match or the program's hottest. */
  current: number;
}

/** The run's compilations, as in report/code.go. */
interface Code {
  history: {
    recompiled: CompiledEntry[];
    stuck: CompiledEntry[];
    events: { text: string; count: number }[];
    tiers: { tier: string; compilations: number; bytes: number; samples: number }[];
  };
  functions: CompiledFunction[];
}

interface CompiledEntry {
  name: string;
  place?: string;
  samples: number;
  compilations: OneCompilation[];
}

interface CompiledFunction extends CompiledEntry {
  frame: number;
  /** By the compilation's number. */
  listings: Record<number, Annotated>;
}

interface OneCompilation {
  number: number;
  tier: string;
  size: number;
  samples: number;
  time_ns: number;
  lifetime_ns?: number;
  took_ns?: number;
  reason?: string;
  patches?: number;
  events?: { text: string }[];
}

/** One compilation's instructions, each with its line in every view, or -1. */
interface Annotated {
  symbol: string;
  samples: number;
  views: { name: string; lines: { place?: string; text: string; inlined?: string; samples?: number }[] }[];
  instructions: { offset: number; text: string; samples?: number; lines: number[] }[];
  passes?: GraphPass[];
}

interface GraphPass {
  name: string;
  blocks: { id: number; successors?: number[]; nodes: { id: number; text: string; samples?: number; since: number }[] }[];
}
