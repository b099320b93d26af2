export const ICON = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24">
  <path fill="#3b82d6" d="M1 6h6v13H5zM17 6h6l-4 13h-2z" />
  <path fill="#e5484d" d="M9 6h6v13H9z" />
</svg>`;

/** Holds no data: the scripts fill each `data-field` with text. Addresses are relative, to work behind a proxy. */
export const MARKUP = /* HTML */ `<!doctype html>
  <html lang="en">
    <head>
      <meta charset="utf-8" />
      <meta name="viewport" content="width=device-width, initial-scale=1" />
      <title>Bulkheads</title>
      <link rel="icon" href="icon.svg" />
      <link rel="stylesheet" href="style.css" />
      <script type="module" src="main.js"></script>
    </head>
    <body>
      <header>
        <h1><img src="icon.svg" alt="" width="24" height="24" />Bulkheads</h1>
        <p id="process"></p>
        <p id="connection">
          <span id="connection-state" role="status">Connecting</span> <span id="connection-age"></span>
        </p>
      </header>

      <noscript
        ><p class="panel">
          This page needs JavaScript. The same data is at <a href="status">status</a>.
        </p></noscript
      >

      <form id="sign-in" class="panel" hidden>
        <h2>This server needs its admin token</h2>
        <label>Token <input name="token" type="password" autocomplete="off" required /></label>
        <p id="sign-in-error" class="error" role="alert"></p>
        <button class="primary">Show the compartments</button>
      </form>

      <main hidden>
        <section id="summary" class="panel">
          <h2 id="headline" aria-live="polite"></h2>
          <p id="totals"></p>
          <ul id="troubled" aria-label="Compartments that need attention"></ul>
        </section>

        <div class="toolbar">
          <h2 id="compartments-title">Compartments</h2>
          <label><input id="only-troubled" type="checkbox" /> Only those that need attention</label>
          <input id="filter" type="search" placeholder="Filter by name ( / )" aria-label="Filter by name" />
        </div>
        <table id="compartments" class="panel" aria-labelledby="compartments-title">
          <thead>
            <tr>
              <th scope="col" class="name">Name</th>
              <th scope="col" class="slots">Slots in use</th>
              <th scope="col" class="number">Waiting</th>
              <th scope="col" class="number">Oldest call</th>
              <th scope="col" class="number">Admitted</th>
              <th scope="col" class="refused">Refused, last 5 min</th>
              <th scope="col" class="tenants">Busiest tenants</th>
              <th scope="col" class="number">Advice</th>
              <th scope="col" class="action"><span class="unseen">Action</span></th>
            </tr>
          </thead>
          <tbody></tbody>
        </table>
        <p id="no-rows" class="note" hidden></p>

        <div class="context">
          <section id="agents" hidden>
            <div class="toolbar"><h2 id="agents-title">Agents</h2></div>
            <table class="panel" aria-labelledby="agents-title">
              <thead>
                <tr>
                  <th scope="col">Name</th>
                  <th scope="col" class="slots">Peak tokens of budget</th>
                  <th scope="col" class="number">Started</th>
                  <th scope="col" class="number">Overflows</th>
                </tr>
              </thead>
              <tbody></tbody>
            </table>
          </section>
          <section id="tools" hidden>
            <div class="toolbar"><h2 id="tools-title">Tools</h2></div>
            <table class="panel" aria-labelledby="tools-title">
              <thead>
                <tr>
                  <th scope="col">Name</th>
                  <th scope="col" class="slots">Tokens passed of produced</th>
                  <th scope="col" class="number">Calls</th>
                  <th scope="col" class="number">Truncated</th>
                </tr>
              </thead>
              <tbody></tbody>
            </table>
          </section>
        </div>
      </main>

      <p id="notice" role="status"></p>

      <dialog aria-labelledby="dialog-title">
        <h2 id="dialog-title" data-field="name"></h2>
        <p class="error stale-only">These figures are out of date.</p>
        <dl>
          <dt>Now</dt>
          <dd data-field="now"></dd>
          <dt>Refused, last 5 min</dt>
          <dd data-field="reasons"></dd>
          <dt>Since the start</dt>
          <dd data-field="totals"></dd>
          <dt>Advice</dt>
          <dd data-field="advice"></dd>
          <dt data-field="tenantsTitle">Busiest tenants</dt>
          <dd data-field="tenantsEntry"><ol class="tenant-list" data-field="tenants"></ol></dd>
        </dl>
        <form>
          <div data-field="controls">
            <div class="limit">
              <label
                >Slots
                <input name="limit" type="number" min="0" step="1" required aria-describedby="limit-hint"
              /></label>
              <button type="button" data-field="useAdvice"></button>
              <button type="button" data-field="useConfigured"></button>
            </div>
            <p id="limit-hint" class="note" data-field="hint"></p>
          </div>
          <p class="note" data-field="readOnly">
            This page is read-only. To resize from it, set the admin server's <code>token</code> option.
          </p>
          <p class="error" role="alert" data-field="error"></p>
          <div class="buttons">
            <button class="primary" data-field="submit">Resize</button>
            <button type="button" data-field="close">Close</button>
          </div>
        </form>
      </dialog>

      <template id="compartment-row">
        <tr>
          <th scope="row" class="name">
            <bdi data-field="name"></bdi>
            <small
              ><span class="state" data-field="state"></span><span class="unseen" data-field="parent"></span
            ></small>
          </th>
          <td class="slots">
            <div class="fill"><span class="meter" data-field="meter"></span><b data-field="slots"></b></div>
            <small data-field="notes"></small>
          </td>
          <td class="number" data-label="Waiting"><span data-field="queued"></span></td>
          <td class="number" data-label="Oldest call"><span data-field="oldest"></span></td>
          <td class="number" data-label="Admitted"><span data-field="admitted"></span></td>
          <td class="refused" data-label="Refused, last 5 min">
            <div class="fill">
              <svg viewBox="0 0 60 20" preserveAspectRatio="none" role="img" data-field="chart">
                <path data-field="bars" />
              </svg>
              <span data-field="rejected"></span>
            </div>
            <small data-field="reasons"></small>
          </td>
          <td class="tenants" data-label="Busiest tenants">
            <ol class="tenant-list" data-field="tenants"></ol>
          </td>
          <td class="number" data-label="Advice"><span data-field="advice"></span></td>
          <td class="action"><button data-field="open"></button></td>
        </tr>
      </template>

      <template id="tenant-item"
        ><li><bdi data-field="key"></bdi><span data-field="load"></span></li
      ></template>

      <template id="troubled-item"
        ><li>
          <button data-field="jump"><bdi data-field="name"></bdi></button></li
      ></template>

      <template id="context-row">
        <tr>
          <th scope="row"><bdi data-field="name"></bdi><small class="state" data-field="state"></small></th>
          <td class="slots">
            <div class="fill"><span class="meter" data-field="meter"></span><b data-field="tokens"></b></div>
          </td>
          <td class="number" data-field="first"></td>
          <td class="number" data-field="second"></td>
        </tr>
      </template>
    </body>
  </html>`;
