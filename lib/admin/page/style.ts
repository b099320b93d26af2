const css = String.raw;

export const STYLE = css`
  :root {
    color-scheme: light dark;
    --page: #f4f5f7;
    --panel: #ffffff;
    --line: #dfe2e8;
    --edge: #868e9c;
    --track: #e6e9ee;
    --text: #191d24;
    --quiet: #59616f;
    --accent: #1f66c1;
    --on-accent: #ffffff;
    --good: #17753f;
    --warn: #935700;
    --bad: #c2242d;
    --warn-fill: #d98a06;
  }
  @media (prefers-color-scheme: dark) {
    :root {
      --page: #0f1217;
      --panel: #181c23;
      --line: #2a303a;
      --edge: #6b7584;
      --track: #2a303a;
      --text: #e7eaef;
      --quiet: #9da6b4;
      --accent: #67a7f5;
      --on-accent: #0f1217;
      --good: #56c785;
      --warn: #f0b445;
      --bad: #ff7b7f;
      --warn-fill: #f0b445;
    }
  }

  /* Each tone has a shape too, so that colour is never the only sign. */
  [data-tone='good'] {
    --tone: var(--good);
    --sign: '●';
  }
  [data-tone='off'] {
    --tone: var(--quiet);
    --sign: '○';
  }
  [data-tone='warn'] {
    --tone: var(--warn);
    --sign: '▲';
    --bar: var(--warn-fill);
  }
  [data-tone='bad'] {
    --tone: var(--bad);
    --sign: '■';
    --bar: var(--bad);
  }
  .state:not(:empty)::before,
  #connection::before,
  #troubled button::before {
    content: var(--sign) / '';
    margin-right: 0.45em;
    color: var(--tone);
  }

  * {
    box-sizing: border-box;
  }
  [hidden] {
    display: none !important;
  }
  html {
    scroll-padding-top: 6rem;
    scrollbar-gutter: stable;
    background: var(--page);
  }
  body {
    margin: 0;
    color: var(--text);
    font:
      0.875rem/1.35 system-ui,
      sans-serif;
    font-variant-numeric: tabular-nums;
  }
  h1,
  h2,
  p,
  ol,
  ul,
  dl,
  dd {
    margin: 0;
    padding: 0;
    list-style: none;
  }
  h1,
  h2 {
    font-size: 1rem;
  }
  small {
    display: block;
    font-size: 0.75rem;
    font-weight: normal;
    color: var(--quiet);
  }
  input,
  button {
    font: inherit;
    color: inherit;
    background: var(--panel);
    border: 1px solid var(--edge);
    border-radius: 6px;
    padding: 0.3rem 0.65rem;
  }
  button {
    cursor: pointer;
  }
  button:hover {
    border-color: var(--accent);
  }
  button.primary {
    background: var(--accent);
    border-color: var(--accent);
    color: var(--on-accent);
    font-weight: 600;
  }
  :focus-visible {
    outline: 2px solid var(--accent);
    outline-offset: 2px;
  }
  .panel {
    background: var(--panel);
    border: 1px solid var(--line);
    border-radius: 8px;
  }
  .note,
  .nothing,
  .unnamed {
    color: var(--quiet);
  }
  .unnamed {
    font-style: italic;
  }
  .error {
    color: var(--bad);
    font-weight: 600;
  }
  .unseen {
    position: absolute;
    width: 1px;
    height: 1px;
    overflow: hidden;
    clip-path: inset(50%);
  }

  header,
  main {
    padding-inline: max(1rem, 50% - 45rem);
  }
  main {
    padding-block: 1rem 3rem;
  }
  header {
    position: sticky;
    top: 0;
    z-index: 2;
    display: flex;
    align-items: center;
    gap: 1rem;
    min-height: 3rem;
    background: var(--panel);
    border-bottom: 1px solid var(--line);
  }
  h1 {
    display: flex;
    align-items: center;
    gap: 0.5rem;
  }
  #process {
    flex: 1;
    color: var(--quiet);
    overflow: hidden;
    text-overflow: ellipsis;
    white-space: nowrap;
  }
  .stale header {
    background: #ffd666;
    color: #191d24;
    font-weight: 600;
  }
  .stale #process,
  .stale #connection::before {
    color: inherit;
    --sign: '▲';
  }
  .stale main {
    filter: grayscale(1);
    opacity: 0.65;
  }
  body:not(.stale) .stale-only {
    display: none;
  }

  #summary {
    display: grid;
    grid-template-columns: auto 1fr;
    gap: 0.15rem 2rem;
    align-items: center;
    padding: 0.75rem 1rem;
    border-left: 5px solid var(--tone);
  }
  #headline {
    font-size: 1.2rem;
  }
  #totals {
    grid-row: 2;
    color: var(--quiet);
  }
  #troubled {
    grid-area: 1 / 2 / 3;
    display: flex;
    gap: 0.5rem;
    padding: 4px;
    overflow-x: auto;
    scrollbar-width: thin;
  }
  #troubled li:first-child {
    margin-left: auto;
  }
  #troubled button {
    display: block;
    max-width: 16rem;
    border-color: var(--tone);
    border-radius: 1rem;
    overflow: hidden;
    text-overflow: ellipsis;
    white-space: nowrap;
  }

  .toolbar {
    display: flex;
    flex-wrap: wrap;
    align-items: center;
    gap: 0.5rem 1.25rem;
    margin: 1.1rem 0 0.5rem;
  }
  .toolbar h2 {
    flex: 1;
  }
  #no-rows {
    padding: 1.5rem;
    text-align: center;
  }

  table {
    width: 100%;
    table-layout: fixed;
    border-spacing: 0;
  }
  th,
  td {
    padding: 0.4rem 0.6rem;
    text-align: left;
  }
  tr > :first-child {
    padding-left: 1rem;
  }
  tr > :last-child {
    padding-right: 1rem;
  }
  thead th {
    position: sticky;
    top: 3rem;
    z-index: 1;
    background: var(--panel);
    border-radius: 8px 8px 0 0;
    color: var(--quiet);
    font-size: 0.75rem;
    font-weight: 600;
    white-space: nowrap;
  }
  tbody tr > * {
    border-top: 1px solid var(--line);
  }
  tbody th {
    font-weight: 600;
    overflow-wrap: anywhere;
  }
  tbody tr:is([data-tone='bad'], [data-tone='warn']) {
    background: color-mix(in srgb, var(--tone) 6%, transparent);
  }
  tbody tr:focus-within {
    background: color-mix(in srgb, var(--accent) 10%, transparent);
  }
  tr:is([data-tone='bad'], [data-tone='warn']) .state {
    color: var(--tone);
    font-weight: 600;
  }
  td small {
    overflow: hidden;
    text-overflow: ellipsis;
    white-space: nowrap;
  }
  /* Room is kept for what comes and goes, so that rows do not change height. */
  td small {
    height: 1rem;
  }
  #compartments td {
    vertical-align: top;
    padding-top: 0.45rem;
  }
  #compartments th {
    vertical-align: top;
  }
  tbody .name {
    position: relative;
    padding-left: calc(1rem + var(--depth) * 1.25rem);
  }
  .child .name::before {
    content: '';
    position: absolute;
    top: 0.35rem;
    left: calc(var(--depth) * 1.25rem + 0.05rem);
    width: 0.6rem;
    height: 0.7rem;
    border: solid var(--edge);
    border-width: 0 0 1px 1px;
    border-bottom-left-radius: 4px;
  }
  .slots {
    width: 17%;
  }
  .number {
    width: 5.5rem;
    text-align: right;
    white-space: nowrap;
  }
  .refused {
    width: 17%;
    padding-left: 1.5rem;
  }
  .tenants {
    width: 15%;
  }
  .action {
    width: 6rem;
    text-align: right;
  }
  .action button {
    border-color: var(--line);
    color: var(--accent);
  }

  .fill {
    display: flex;
    align-items: center;
    gap: 0.6rem;
    white-space: nowrap;
  }
  .fill > :last-child {
    min-width: 4.5rem;
    text-align: right;
    font-weight: 600;
  }
  .refused .fill > :last-child {
    min-width: 3.5rem;
    font-weight: normal;
  }
  .meter,
  .fill svg {
    flex: 1;
    min-width: 0;
  }
  .meter {
    height: 0.65rem;
    border-radius: 3px;
    forced-color-adjust: none;
    background: linear-gradient(to right, var(--bar, var(--accent)) calc(var(--fill) * 100%), var(--track) 0);
  }
  .fill svg {
    height: 1.2rem;
    fill: var(--bar, var(--edge));
    border-bottom: 1px solid var(--line);
    shape-rendering: crispEdges;
  }
  .tenant-list li {
    display: flex;
    justify-content: space-between;
    gap: 0.6rem;
    white-space: nowrap;
  }
  .tenant-list bdi {
    overflow: hidden;
    text-overflow: ellipsis;
  }
  .tenant-list span {
    color: var(--quiet);
  }
  .has-tenants .tenant-list {
    height: 3rem;
    font-size: 0.75rem;
    line-height: 1rem;
  }

  .context {
    display: grid;
    grid-template-columns: repeat(auto-fit, minmax(min(100%, 36rem), 1fr));
    gap: 0 1rem;
  }
  .context .slots {
    width: 38%;
  }
  .context .fill > :last-child {
    min-width: 7.5rem;
    font-weight: normal;
  }

  #sign-in {
    display: grid;
    gap: 0.75rem;
    width: min(26rem, 100% - 2rem);
    margin: 15vh auto;
    padding: 1.5rem;
  }
  form label {
    display: grid;
    gap: 0.2rem;
    font-weight: 600;
  }
  form input {
    font-weight: normal;
    min-width: 0;
  }
  dialog {
    width: 36rem;
    margin-top: 10vh;
    padding: 1.25rem;
    color: inherit;
    background: var(--panel);
    border: 1px solid var(--edge);
    border-radius: 10px;
    overflow-wrap: anywhere;
  }
  dialog::backdrop {
    background: rgb(0 0 0 / 45%);
  }
  dialog h2 {
    font-size: 1.2rem;
  }
  dl {
    display: grid;
    grid-template-columns: auto minmax(0, 1fr);
    gap: 0.4rem 1rem;
    margin-block: 0.75rem 1rem;
  }
  dt {
    color: var(--quiet);
  }
  dd[data-field='now'],
  #limit-hint {
    min-height: 2.7em;
  }
  dd .tenant-list {
    height: 6.75em;
  }
  dialog form {
    padding-top: 1rem;
    border-top: 1px solid var(--line);
  }
  dialog .error {
    margin-block: 0.5rem;
  }
  .limit,
  .buttons {
    display: flex;
    flex-wrap: wrap;
    align-items: end;
    gap: 0.5rem;
    margin-bottom: 0.4rem;
  }
  .limit input {
    width: 7rem;
  }
  .buttons {
    margin: 0.75rem 0 0;
  }
  #notice:not(:empty) {
    position: fixed;
    inset: auto 1rem 1.5rem;
    z-index: 3;
    width: fit-content;
    margin: auto;
    padding: 0.6rem 1rem;
    background: var(--text);
    color: var(--panel);
    border-radius: 8px;
    overflow-wrap: anywhere;
  }

  /* Too narrow for columns: each row becomes a card. */
  @media (max-width: 68rem) {
    #summary {
      grid-template-columns: minmax(0, 1fr);
    }
    #troubled {
      grid-area: auto;
      min-height: 2.5rem;
      margin-left: -4px;
    }
    #troubled li:first-child {
      margin-left: 0;
    }
    .toolbar h2,
    #filter {
      flex: 1 1 12rem;
    }
    table,
    tbody {
      display: block;
    }
    thead {
      display: none;
    }
    tbody tr {
      display: grid;
      grid-template-columns: repeat(4, minmax(0, 1fr));
      gap: 0.35rem 0.5rem;
      padding: 0.75rem;
    }
    tbody tr + tr {
      border-top: 1px solid var(--line);
    }
    main table tbody tr > *,
    #compartments td {
      width: auto;
      padding: 0;
      border: 0;
      text-align: left;
    }
    [data-label]::before {
      content: attr(data-label);
      display: block;
      color: var(--quiet);
      font-size: 0.75rem;
    }
    tbody th {
      grid-column: 1 / 4;
    }
    main table tbody .name {
      padding-left: calc(var(--depth) * 1.25rem);
    }
    .child .name::before {
      top: 0;
      left: calc(var(--depth) * 1.25rem - 0.95rem);
    }
    #compartments .action {
      grid-area: 1 / 4;
      text-align: right;
    }
    main table tbody .slots,
    .refused,
    .tenants {
      grid-column: 1 / -1;
      width: auto;
    }
    .refused,
    .tenants {
      order: 1;
    }
    tr:not(.has-tenants) .tenants {
      display: none;
    }
  }
  @media (max-width: 32rem) {
    .stale #process {
      display: none;
    }
    dl {
      grid-template-columns: minmax(0, 1fr);
      gap: 0;
    }
    dd {
      margin-bottom: 0.4rem;
    }
  }
`;
