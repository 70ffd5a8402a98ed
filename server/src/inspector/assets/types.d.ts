// What the inspector's routes send. The browser never loads this file.

export interface Routes {
  overview: Overview;
  threads: { threads: ThreadInfo[]; older: Cursor | null };
  inbox: { waiting: Waiting[]; unreadable: string[]; older: Cursor | null };
  thread: Thread;
  state: { values: Record<string, unknown>; subgraphs: { path: string[]; values: unknown }[] };
  drawing: Drawing;
  path: { path: Path; run: number; only_last: number | null };
  timeline: { rows: Row[]; older: string | null; latest: Activity };
  step: Activity & { changes: Delta[] };
}

export interface Overview {
  caller: string;
  /** The graphs whose code the server has. */
  graphs: Served[];
  counts: Partial<Record<Status, number>>;
  last_pause: number | null;
}

export interface Served {
  name: string;
  chats: boolean;
  /** The fields that an edit may set, or null for all. */
  editable: string[] | null;
}

export type Cursor = { time: string; id: string };

export type Status =
  "running" | "paused" | "failed" | "crashed" | "stopped" | "cancelled" | "timed_out" | "rejected" | "done";

export interface ThreadInfo {
  id: string;
  graph: string;
  status: Status;
  updated_at: number;
}

export interface Thread {
  graph: string;
  /** The last entry of its log, so it changes with every write. */
  entry: number;
  status: Status;
  next: string[];
  pause: Pause | null;
  error: string | null;
  rejection: { node: string; reason: string; by: string | null } | null;
  parent: { thread: string; checkpoint: string | null } | null;
  run: number;
  step: number;
  usage: Usage;
}

export interface Usage {
  steps?: number;
  model_calls?: number;
  tool_calls?: number;
  input_tokens?: number;
  output_tokens?: number;
  nanodollars?: number;
  running_ms?: number;
}

interface Origin {
  subgraph: string[];
  node: string;
}

export type Gate = Origin & { id: string; side: "before" | "after"; prompt: unknown; deadline: number | null };
export type Question = Origin & { id: string; payload: unknown; deadline: number | null; problem: string | null };
export type Doubt = Origin & { id: string; key: string; idempotency_key: string; problem: string | null };

export interface Pause {
  id: string;
  gates: Gate[];
  questions: Question[];
  doubts: Doubt[];
  timers: (Origin & { until: number })[];
  listeners: (Origin & { name: string; topic: boolean })[];
}

export interface Waiting {
  thread: string;
  graph: string;
  since?: number;
  pause: Pause;
}

/** One thing to decide. Gates that share an id are one. */
export type Ask = { id: string; pause: string; thread: string; graph: string; since?: number } & (
  | { kind: "gate"; parts: Gate[] }
  | { kind: "question"; parts: [Question] }
  | { kind: "doubt"; parts: [Doubt] }
);

export type Point = [number, number];

export interface Drawing {
  width: number;
  height: number;
  nodes: Place[];
  edges: Line[];
}

export interface Place {
  name: string;
  label: string;
  x: number;
  y: number;
  width: number;
  height: number;
  gates: ("before" | "after")[];
  deferred: boolean;
  subgraph: Drawing | null;
}

export interface Link {
  from: string;
  to: string;
  stroke: "always" | "chosen" | "exceptional";
  note: string;
}

export type Line = Link & { points: Point[]; note_at: Point | null };

export interface Path {
  visits: Record<string, number>;
  edges: Link[];
  next: string[];
  subgraphs: Record<string, Path>;
}

export interface Row {
  id: string;
  time: number;
  kind: "input" | "step" | "pause" | "diversion" | "edit" | "branch";
  run: number;
  step: number;
  ran: string[];
  next: string[];
  duration_ms: number;
  usage: Usage;
  fields: string[];
  rulings: string[];
  failed: boolean;
}

export type Delta = { path: string } & (
  | { op: "add"; value: unknown }
  | { op: "append"; items: unknown[] }
  | { op: "replace"; old: unknown; value: unknown }
  | { op: "remove"; old: unknown }
);

export interface Activity {
  calls: { kind: "model" | "tool"; name: string; node: string; usage: Usage; result: unknown }[];
  decisions: { node: string; shown: unknown; ruling: string; value?: unknown; by: string | null; at: number }[];
  errors: { node: string | null; error: string }[];
}

/** A message in LangChain's shape. */
export interface Message {
  type: string;
  id?: string;
  name?: string;
  content: string | { text?: string }[];
  tool_calls?: { id: string; name: string; args: unknown }[];
  tool_call_id?: string;
  status?: string;
}

/** What fills the page's main area, or one of a thread's tabs. */
export interface View<Update> {
  element: HTMLElement;
  update(update: Update): unknown;
}
