// Turns the text of the search box into conditions (see filter.js). The syntax is that of GitHub's search:
//   status:crashed,timeout -dtype:float16 (cuda OR "head size")
// words.js says what each word means. No search is an error, because the page follows it while it is being typed.

// Any kind of quotation mark, but not an apostrophe within a word.
const QUOTES = /[“”„«»]|(?<![\p{L}\p{N}])['‘’`]|['‘’`](?![\p{L}\p{N}])/gu;
const OUTER_PUNCTUATION = /^[^\p{L}\p{N}]+|[^\p{L}\p{N}]+$/gu;
const KEY = `(?:${[...searchKeys].map(asPattern).join("|")})`;
const VALUE = String.raw`(?:"[^"]*"?|[^\s",()]+)`;
// A case's id, such as `dtype=float16-device=cuda`, and its name, such as `model::…`, do not start with a key.
const KEYED = String.raw`(?<key>${KEY})(?::(?!:)|=(?![^\s",()]*=)) ?(?<list>${VALUE}(?:,(?!-?${KEY}[:=])${VALUE})*)?`;
const TOKEN = new RegExp(String.raw`(?<minus>(?<![^\s(,])-(?=[\p{L}\p{N}"(]))|[(),]|${KEYED}|${VALUE}`, "giu");
const OPERATORS = ["(", ")", ",", "or", "and"];
const MOST_TOKENS_IN_A_LABEL = 8;

function valueOf(key, typed) {
  if (typed.startsWith('"')) return { text: typed.replaceAll('"', "").trim(), quoted: /.+"$/.test(typed) };
  return { text: key || labelsOf("", typed).length ? typed : typed.replace(OUTER_PUNCTUATION, "") };
}

// A token has a `type`, which is an operator or "word", and its `start` and `end` in the search.
// A word has a `key`, which may be empty, and `values`, of which a cell must match one.
function tokensOf(search) {
  return [...search.replace(QUOTES, '"').matchAll(TOKEN)].map(({ 0: typed, index: start, groups }) => {
    const token = { start, end: start + typed.length, key: groups.key?.toLowerCase() ?? "" };
    // In lower case, `not` is part of too many messages to be an operator.
    if (groups.minus || typed === "NOT") return { ...token, type: "not" };
    if (OPERATORS.includes(typed.toLowerCase())) return { ...token, type: typed.toLowerCase() };
    const values = (token.key ? (groups.list?.match(new RegExp(VALUE, "g")) ?? []) : [typed]).map((one) => valueOf(token.key, one));
    return { ...token, type: "word", values: values.filter(({ text }) => text) };
  });
}

// The keys of the labels that a token names. There are none for text.
const keysOf = ({ key, values = [] }) => (key ? [key] : values.flatMap(({ text }) => labelsOf("", text).map((label) => label.key)));
const isText = (token) => token.type === "word" && !keysOf(token).length;

// Makes one word of a label that has spaces, such as `wrong output`.
function joinLabels(tokens, search) {
  for (let at = 0; at < tokens.length; at++) {
    const { key, values, end } = tokens[at];
    if (!values?.length) continue;
    const textUpTo = (last) => values.at(-1).text + search.slice(end, last.end);
    const following = tokens.slice(at + 1, at + MOST_TOKENS_IN_A_LABEL);
    const extra = following.findLastIndex((last) => labelsOf(key, textUpTo(last)).length) + 1;
    if (!extra) continue;
    const last = following[extra - 1];
    tokens.splice(at, extra + 1, { ...tokens[at], end: last.end, values: values.with(-1, { text: textUpTo(last) }) });
  }
}

const messages = data.terms.filter(([kind]) => kind === "text").map(([, text]) => text);

// Makes one word of a piece of a message. So in `head size 80 is not supported`, the last word is not the status.
// Labels alone are never such a piece: `cuda crashed` is a device and a status, whatever the messages say.
function joinMessages(tokens, search) {
  for (let at = 0; at < tokens.length; at++) {
    if (tokens[at].type !== "word" || tokens[at - 1]?.type === "not") continue;
    const textUpTo = (last) => search.slice(tokens[at].start, last.end);
    let length = 0;
    for (let to = at + 1, having = messages; to < tokens.length && having.length; to++) {
      if (tokens[to].type !== "word") continue;
      having = having.filter(finder(textUpTo(tokens[to]), withinWord, isText(tokens[to]) ? nowhere : withinName));
      if (having.length) length = to - at + 1;
    }
    const piece = tokens.slice(at, at + length);
    if (!piece.some(isText) || piece.every(isText)) continue;
    tokens.splice(at, length, { ...piece[0], key: "", end: piece.at(-1).end, values: [{ text: textUpTo(piece.at(-1)) }] });
  }
}

// Makes one word of alternatives with the same key. So `cuda crashed or timeout` finds only cells of that device.
function joinAlternatives(tokens) {
  for (let at = 0; at + 2 < tokens.length; at++) {
    const [first, joint, second] = tokens.slice(at, at + 3);
    const joins = joint.type === "," || (joint.type === "or" && tokens[at - 1]?.type !== "not");
    const key = joins && keysOf(first).find((one) => keysOf(second).includes(one));
    if (key) tokens.splice(at--, 3, { ...first, key, values: [...first.values, ...second.values] });
  }
}

// Joins conditions with "and" or "or". It returns undefined for none, as for a word that is only begun.
function combined(operator, given) {
  const parts = given.filter(Boolean);
  if (parts.length < 2) return parts[0];
  const test = operator === "and" ? "every" : "some";
  return { operator, parts, name: parts.map(bracketed).join(` ${operator} `), holds: (cell) => parts[test](({ holds }) => holds(cell)) };
}

const bracketed = ({ name, parts }) => (parts ? `(${name})` : name);

// Takes one word or one group in brackets from the start of `tokens`.
function takeOperand(tokens) {
  const { type, key, values } = tokens.shift();
  if (type === "word") return combined("or", values.map(({ text, quoted }) => wordCondition(key, text, quoted)));
  if (type === "(") return takeGroup(tokens, true);
  const operand = type === "not" && ["word", "(", "not"].includes(tokens[0]?.type) && takeOperand(tokens);
  return operand && { name: `not ${bracketed(operand)}`, holds: (cell) => !operand.holds(cell) };
}

// Takes everything up to the closing bracket, or to the end. AND binds more tightly than OR.
function takeGroup(tokens, inBrackets) {
  const alternatives = [[]];
  while (tokens.length && !(inBrackets && tokens[0].type === ")")) {
    if (tokens[0].type === "or") alternatives.push([]);
    alternatives.at(-1).push(takeOperand(tokens));
  }
  tokens.shift();
  return combined("or", alternatives.map((operands) => combined("and", operands)));
}

function parseSearch(search) {
  const tokens = tokensOf(search);
  for (const join of [joinLabels, joinMessages, joinAlternatives]) join(tokens, search);
  return takeGroup(tokens, false);
}

// Looking for text is slow in a large report, and several watchers ask for the same search.
let lastSearch = {};

// Returns the condition of the whole search, or undefined if it asks for nothing.
function searchCondition(typed) {
  if (typed !== lastSearch.typed) lastSearch = { typed, condition: parseSearch(typed.replace(/\s+/g, " ")) };
  return lastSearch.condition;
}
