import { useQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import { api, unwrap } from "../../api/client";
import { useIdentity, usePages } from "../../api/queries";
import type { operations, ResultRow, ResultSummary } from "../../api/schema";
import { Badge, Button, Card, Empty, Loaded, View } from "../../ui/basics";
import { number } from "../../ui/format";
import { Select } from "../../ui/forms";
import { useParam } from "../../ui/hooks";
import { Filters, Listing } from "../../ui/Listing";
import { CaseEditor, CaseMarks } from "../cases/CaseEditor";
import { SplitFilter } from "../cases/Cases";
import { useChangeNotice } from "../cases/useChangeNotice";
import { useVersions } from "../versions/useVersions";
import { VersionDiff } from "../versions/VersionDiff";
import { StoredAnswers } from "./Answers";
import { AnswerCell, CaseRow, Cell } from "./CaseRow";
import { Score, ScoringJob } from "./Score";
import { Caveats, Figures, Provenance, Tags } from "./Summary";

type Query = NonNullable<operations["list_results"]["parameters"]["query"]>;

export function Results() {
  const active = useIdentity().data?.version ?? 1;
  const [chosen, setVersion] = useParam("version");
  const [baseline, setAgainst] = useParam("against");
  const [tag, setTag] = useParam("tag");
  const [[q], [split], [show]] = [useParam("q"), useParam("split"), useParam("show")];
  const version = Number(chosen) || active;
  const against = Number(baseline) === version ? undefined : Number(baseline) || undefined;
  const { options } = useVersions(version, against);
  const only = { version, against, q, tag: tag || undefined, split: split || undefined } as Query;
  const summary = useQuery({
    queryKey: ["results", "summary", only],
    queryFn: () => unwrap(api.GET("/api/results/summary", { params: { query: only } })),
    placeholderData: (earlier, query) => (isOfVersions(query?.queryKey, only) ? earlier : undefined),
  });
  const versions = against ? [against, version] : [version];
  const actions = (
    <>
      <Select label="Version" options={options} value={version} onPick={setVersion} />
      <Select
        label="Compared with"
        options={[["", "Nothing"], ...options.filter(([value]) => value !== `${version}`)]}
        value={against ?? ""}
        onPick={setAgainst}
      />
      <Score version={version} against={against} className="primary">
        {against ? "Score both" : "Score the cases"}
      </Score>
    </>
  );
  return (
    <View title="Results" about="How a version does on each case." actions={actions}>
      <ScoringJob version={against} cause={summary.data?.baseline_scoring?.cause} />
      <ScoringJob version={version} cause={summary.data?.scoring?.cause} />
      <Loaded query={summary}>
        {(totals) => (
          <>
            <Caveats of={totals} />
            <Unscored versions={versions} of={totals} />
            {totals.cases > 0 && <Figures of={totals} />}
            <Provenance of={totals} />
            {against && (
              <details className="card">
                <summary>
                  <h2>What differs between the versions</h2>
                </summary>
                <VersionDiff from={against} to={version} />
              </details>
            )}
            {totals.scoring && <Tags of={totals} choose={setTag} />}
            <Filters>
              <SplitFilter />
              {(tag || Object.keys(totals.tags).length > 0) && (
                <Select
                  label="Tag"
                  value={tag}
                  onPick={setTag}
                  options={[
                    ["", "Any"],
                    ...[...new Set([...Object.keys(totals.tags), tag])].filter(Boolean).map((each) => [each, each]),
                  ]}
                />
              )}
            </Filters>
            <Outcomes of={totals} isCompared={!!against} />
            <Rows key={versions.join()} query={{ ...only, show: (show || undefined) as Query["show"] }} />
          </>
        )}
      </Loaded>
    </View>
  );
}

/** While a filter loads, the old figures stay. Those of another version never do. */
function isOfVersions(key: readonly unknown[] | undefined, only: Query) {
  const earlier = key?.at(-1) as Query | undefined;
  return earlier?.version === only.version && earlier?.against === only.against;
}

function Unscored({ versions, of }: { versions: number[]; of: ResultSummary }) {
  const scored = [of.scoring?.version, of.baseline_scoring?.version];
  const lacking = versions.filter((each) => !scored.includes(each));
  if (!lacking.length) return null;
  return (
    <Card title={lacking.length > 1 ? "Neither version has been scored" : `Version ${lacking} has not been scored`}>
      <p className="quiet">Scoring runs it on every case. An answer that is stored already costs nothing.</p>
    </Card>
  );
}

function Outcomes({ of, isCompared }: { of: ResultSummary; isCompared: boolean }) {
  const [show, setShow] = useParam("show");
  const { broken = 0, fixed = 0, right = 0, error, unscored } = of.outcomes;
  const all = Object.values(of.outcomes).reduce((sum, count) => sum + count, 0);
  const choices: [string, string, number | undefined][] = [
    ["", "All", all],
    ["broken", "Broken", isCompared ? broken : undefined],
    ["fixed", "Fixed", isCompared ? fixed : undefined],
    ["wrong", "Wrong", of.wrong],
    ["right", isCompared ? "Right in both" : "Right", right],
    ["error", "Errors", error],
    ["unscored", "Not scored", unscored],
  ];
  return (
    <fieldset className="choices" aria-label="Which cases to show">
      {choices
        .filter(([value, , count]) => count !== undefined || value === show)
        .map(([value, title, count]) => (
          <Button key={value} aria-pressed={show === value} onClick={() => setShow(value)}>
            {title} <span className="quiet">{number(count ?? 0)}</span>
          </Button>
        ))}
      <Button aria-pressed={show === "suspect"} onClick={() => setShow("suspect")}>
        Suspect labels
      </Button>
    </fieldset>
  );
}

function Rows({ query }: { query: Query }) {
  const pages = usePages(["results", query], (cursor) =>
    api.GET("/api/results", { params: { query: { ...query, cursor } } }),
  );
  const [notice, onChange] = useChangeNotice();
  const titles: [string, string] = [`Version ${query.against}`, `Version ${query.version}`];
  const row = ({ case: of, outcome, answer, baseline_answer: baseline, suspicion }: ResultRow) => (
    <CaseRow
      key={of.id}
      input={of.input || of.scenario}
      about={
        <>
          {outcome === "broken" && <Badge of="worse">broken</Badge>}
          {outcome === "fixed" && <Badge of="better">fixed</Badge>}
          <CaseMarks of={of} />
          {suspicion && <p className="notice warn">{suspicion}</p>}
        </>
      }
      cells={
        <>
          <Cell label="Expected">{of.wanted}</Cell>
          {query.against && <AnswerCell label={titles[0]} answer={baseline} />}
          <AnswerCell label={titles[1]} answer={answer} />
        </>
      }
    >
      {answer && (
        <StoredAnswers
          id={answer.evaluation_id}
          against={baseline?.evaluation_id}
          titles={titles}
          versions={[query.against, query.version]}
        />
      )}
      <CaseEditor id={of.id} onChange={onChange} />
    </CaseRow>
  );
  const empty = (
    <Empty title="No cases yet">
      Add some under <Link href="/cases">Cases</Link>.
    </Empty>
  );
  return (
    <div className="stack" aria-busy={pages.query.isPlaceholderData}>
      {notice}
      <Listing pages={pages} heads={["Input", "Expected", ...titles.slice(query.against ? 0 : 1)]} empty={empty}>
        {row}
      </Listing>
    </div>
  );
}
