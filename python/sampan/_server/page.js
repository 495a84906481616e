// Builds a form from openapi.json, and draws the response by its shape. All text reaches the
// document as text nodes, and never as markup.

const TOP = 10;
const MOST_SHOWN = 20000; // characters of JSON

const byId = (id) => document.getElementById(id);
let key = "";

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Long integer ids keep their digits, where the browser gives the source of a number.
const parse = (text) =>
  JSON.parse(text, (_, value, context) =>
    Math.abs(value) > Number.MAX_SAFE_INTEGER && /^-?\d+$/.test(context?.source)
      ? context.source
      : value,
  );

async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  if (key) headers.Authorization = `Bearer ${key}`;
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body }).catch(() => {
    throw new Error("The server does not answer.");
  });
  const text = await response.text();
  if (response.ok) return text;
  const isJson = response.headers.get("Content-Type") === "application/json";
  const problem = isJson ? JSON.parse(text).error : `The status is ${response.status}.`;
  throw Object.assign(new Error(problem.message ?? problem), { status: response.status });
}

// A form with many columns fills the screen.
function reveal(id) {
  byId(id).hidden = false;
  byId(id).scrollIntoView({ block: "nearest" });
}

async function attempt(action) {
  byId("error").hidden = true;
  try {
    await action();
  } catch (error) {
    byId("error").textContent = error.message;
    reveal("error");
  }
}

// Forms

function field(name, hint, rows = 0) {
  const control = rows ? make("textarea", { rows }) : make("input", { autocomplete: "off" });
  control.dir = "auto";
  const title = [name, " ", make("small", {}, hint)];
  byId("fields").append(make("label", { className: rows ? "wide" : "" }, ...title, control));
  return control;
}

const lines = (control) => control.value.split("\n").filter((line) => line.trim());

// Returns a function that reads a column's value. A task's schema has the column's kind as title.
function column(name, schema) {
  if (schema.title === "text") {
    const control = field(name, "", 4);
    return () => control.value;
  }
  if (schema.title === "list") {
    const control = field(name, "one on each line", 2);
    return () => lines(control).map((line) => line.trim());
  }
  if (schema.title) {
    const control = field(name, schema.title === "number" ? "number" : "");
    return () => control.value.trim() || null; // the model reads a cell as it would in a file
  }
  const control = field(name, `JSON: ${schema.description}`, 2);
  return () => {
    try {
      return JSON.parse(control.value);
    } catch {
      throw new Error(`${name} is not JSON. It must be ${schema.description}.`);
    }
  };
}

// Each form returns a function that gives the route, the body and how to draw the response.

function predictForm(properties) {
  const schema = properties.inputs.items.anyOf?.[0] ?? properties.inputs.items;
  const columns = Object.entries(schema.properties ?? { text: { title: "text" } });
  const readers = columns.map(([name, one]) => [name, column(name, one)]);
  return () => {
    const row = Object.fromEntries(readers.map(([name, read]) => [name, read()]));
    const input = columns.length === 1 && columns[0][1].title ? row[columns[0][0]] : row;
    const body = { inputs: [input], top: properties.top && TOP };
    return ["predict", body, ({ outputs }) => drawOutput(outputs[0], input)];
  };
}

function rerankForm() {
  const [query, others] = [field("Query", "", 2), field("Passages", "one on each line", 5)];
  return () => {
    const texts = lines(others);
    if (!texts.length) throw new Error("Type at least one passage.");
    const draw = (ranks) => [bars(ranks.map(({ index, score }) => [texts[index], score]))];
    return ["rerank", { query: query.value, texts }, draw];
  };
}

function similarityForm() {
  const [text, others] = [field("Text", "", 2), field("Compare with", "one on each line", 5)];
  return () => {
    const texts = lines(others);
    const draw = ({ data }) => {
      const [first, ...rest] = data.map((item) => item.embedding);
      if (!rest.length) return [make("p", {}, `A vector of ${first.length} numbers`), json(first)];
      const scores = rest.map((vector, i) => [texts[i], cosine(first, vector)]);
      const note = `Cosine similarity of vectors of ${first.length} numbers`;
      return [make("p", {}, make("small", {}, note)), bars(scores.sort((a, b) => b[1] - a[1]))];
    };
    return ["v1/embeddings", { input: [text.value, ...texts] }, draw];
  };
}

function cosine(a, b) {
  const dot = (x, y) => x.reduce((sum, value, i) => sum + value * y[i], 0);
  return dot(a, b) / (Math.sqrt(dot(a, a) * dot(b, b)) || 1);
}

// Results

const clipped = (text) => (text.length > MOST_SHOWN ? `${text.slice(0, MOST_SHOWN)} …` : text);
const rounded = (value) => (Number.isInteger(value) ? value : Number(value.toPrecision(6)));

function json(value) {
  const text = JSON.stringify(value, (_, x) => (typeof x === "number" ? rounded(x) : x), 1);
  return make("pre", {}, clipped(text.replace(/\n */g, " ")));
}

function bars(rows) {
  const most = Math.max(1, ...rows.map(([, score]) => score));
  const row = ([name, score]) => {
    const bar = make("div");
    bar.style.width = `${(100 * Math.max(score, 0)) / most}%`;
    return make(
      "tr",
      {},
      make("th", { dir: "auto" }, String(name)),
      make("td", { className: "bar" }, bar),
      make("td", { className: "score" }, score.toFixed(3)),
    );
  };
  return make("table", {}, ...rows.map(row));
}

function tagged(text, spans) {
  const characters = Array.from(text); // offsets count code points, and not UTF-16 units
  const labels = [...new Set(spans.map((span) => span.label))].sort();
  const paragraph = make("p", { className: "tagged", dir: "auto" });
  let done = 0;
  for (const { start, end, label } of spans) {
    const words = characters.slice(Math.max(start, done), end).join("");
    const mark = make("mark", {}, words, make("small", {}, String(label)));
    mark.style.setProperty("--hue", 170 + 137 * labels.indexOf(label));
    paragraph.append(characters.slice(done, start).join(""), mark);
    done = Math.max(done, end);
  }
  paragraph.append(characters.slice(done).join(""));
  return spans.length ? [paragraph] : [paragraph, make("small", {}, "No spans were found.")];
}

function drawOutput(output, input) {
  if (byId("kind").textContent === "Model") return [json(output)];
  if (output.spans) return tagged(input, output.spans);
  if (output.top) {
    const heading = make("h2", { dir: "auto" }, [output.label].flat().join(", ") || "No label");
    return [heading, bars(output.top.map(({ label, score }) => [label, score]))];
  }
  if (output.items) {
    const items = output.items.map((item) => make("li", { dir: "auto" }, String(item)));
    return [items.length ? make("ol", {}, ...items) : "This user has had every item."];
  }
  return [make("h2", {}, String(rounded(output.value)))];
}

function curl(path, body) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const authorization = key ? ' -H "Authorization: Bearer $SAMPAN_API_KEY"' : "";
  return `curl ${quoted(new URL(path, location).href)}${authorization} --json ${quoted(body)}`;
}

async function run(read) {
  byId("answer").hidden = true;
  const [path, content, draw] = read();
  const [body, start] = [JSON.stringify(content), performance.now()];
  const response = await call(path, body);
  byId("time").textContent = `· ${Math.round(performance.now() - start)} ms`;
  byId("result").replaceChildren(...draw(parse(response)));
  byId("request").textContent = curl(path, body);
  byId("response").textContent = clipped(response);
  reveal("answer");
}

async function start() {
  const { info, paths } = JSON.parse(await call("openapi.json"));
  const { requestBody, responses } = paths["/predict"].post;
  const schemaOf = (message) => message.content["application/json"].schema;
  const embeds = schemaOf(responses[200]).properties.outputs.items.properties?.embedding;
  document.title = byId("name").textContent = info.title;
  byId("kind").textContent = info.summary;
  byId("fields").replaceChildren();
  const build = paths["/rerank"] ? rerankForm : embeds ? similarityForm : predictForm;
  const read = build(schemaOf(requestBody).properties);
  const [form, button] = [byId("form"), byId("run")];
  form.onsubmit = async (event) => {
    event.preventDefault();
    button.disabled = true;
    await attempt(() => run(read));
    button.disabled = false;
  };
  form.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) button.click();
  };
  byId("login").hidden = true;
  form.hidden = false;
  form.elements[0].focus();
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  key = byId("key").value.trim();
  attempt(start);
};

attempt(() =>
  start().catch((error) => {
    if (error.status !== 401) throw error;
    byId("login").hidden = false;
    byId("key").focus();
  }),
);
