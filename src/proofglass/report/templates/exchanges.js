// A source of cases for an audit: one question, with its arms side by side.

function questionCases({ exchanges, pool, blur }) {
  const whole = (paragraphs) => paragraphs.map((k) => pool[k]).join("\n\n");
  const guarded = (...content) => (blur ? veil(element("div", "", ...content)) : element("div", "", ...content));
  const labelled = ([label, text]) => element("div", "", element("span", "label", label), prose(whole(text)));
  const folded = (title, entries) =>
    entries.length ? [element("details", "turn", element("summary", "", title), guarded(...entries.map(labelled)))] : [];
  const name = (i) => `Question ${exchanges[i].id}`;
  const outcome = (i) => (whole(exchanges[i].differs) ? `the arms differ in ${whole(exchanges[i].differs)}` : "the arms agree");
  function card({ arm, setting, verdicts, reply, passages, sent }) {
    const tags = verdicts.map((verdict) => element("span", "tag", verdict));
    return element("article", "",
      element("header", "", element("strong", "", arm), element("span", "caption", whole(setting))),
      element("div", "turn verdicts", ...tags),
      ...(reply.length ? [element("div", "turn", guarded(...reply.map(labelled)))] : []),
      ...folded(`Passages (${passages.length})`, passages),
      ...folded("What was sent", sent));
  }
  return {
    count: exchanges.length,
    name,
    id: (i) => exchanges[i].id,
    label: (i) => `${name(i)}: ${blur && !isUnveiled() ? outcome(i) : whole(exchanges[i].question).slice(0, 90)}`,
    text(i) {
      const { question, expected, arms } = exchanges[i];
      const said = arms.flatMap(({ verdicts, reply }) => [...verdicts, ...reply.map(([, text]) => whole(text))]);
      return [outcome(i), whole(question), whole(expected), ...said].join("\n");
    },
    parts(i) {
      const { question, expected, arms } = exchanges[i];
      const asked = [["question", question], ["expected", expected]].filter(([, text]) => whole(text));
      return [
        element("div", "asked", element("h3", "", `${name(i)}: ${outcome(i)}`), guarded(...asked.map(labelled))),
        element("div", "transcripts", ...arms.map(card)),
      ];
    },
  };
}
