/** A value of a JSON text. A container holds its first children and those with a failure, and counts them all. */
export interface JsonNode {
  kind: 'array' | 'object' | 'string' | 'literal';
  /** Its offsets. Those of a string leave out the quotes. */
  start: number;
  end: number;
  key?: JsonNode;
  /** Its place in its container. */
  index: number;
  children: JsonNode[];
  total: number;
  /** How many nodes it holds, at any depth. */
  size: number;
  evidence?: Evidence;
}

/** An item of an array that reports a failure. A repeat has no weight. */
export interface JsonFailure {
  weight: number;
  cause?: JsonNode;
}

/** What a value, or the values inside it, say of a failure. */
export interface Evidence {
  strength: number;
  /** The string that names the cause. */
  cause?: JsonNode;
  /** The weightiest failure among the items inside it. */
  failure?: JsonFailure;
  /** A test that passed may have any word in its title. */
  hasPassed?: boolean;
}
