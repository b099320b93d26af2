/** The `size` nodes with the lowest scores so far, lowest first. Of equal scores, the one offered first wins. */
export class LowestScores {
  readonly scores: Float64Array;
  readonly nodes: Int32Array;
  length = 0;

  constructor(readonly size: number) {
    this.scores = new Float64Array(size);
    this.nodes = new Int32Array(size);
  }

  offer(node: number, score: number): void {
    const { scores, nodes } = this;
    if (this.length < this.size) this.length++;
    else if (score >= scores[this.size - 1]!) return;
    let place = this.length - 1;
    for (; place > 0 && score < scores[place - 1]!; place--) {
      scores[place] = scores[place - 1]!;
      nodes[place] = nodes[place - 1]!;
    }
    scores[place] = score;
    nodes[place] = node;
  }
}
