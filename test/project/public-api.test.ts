// A review aid: the snapshot shows every change of an export.
import { resolve } from 'node:path';
import ts from 'typescript';
import { expect, it } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };

const entries = Object.entries(manifest.exports).flatMap(([path, target]) =>
  typeof target === 'string'
    ? []
    : [{ name: manifest.name + path.slice(1), file: target.import.replace(/\.js$/, '.d.ts') }],
);

it('the public API is as in its snapshot', { timeout: 120_000 }, async () => {
  const program = ts.createProgram(
    entries.map(({ file }) => file),
    { module: ts.ModuleKind.NodeNext, types: ['node'] },
  );
  const checker = program.getTypeChecker();
  const printer = ts.createPrinter({ removeComments: true });
  const original = (symbol: ts.Symbol) =>
    symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
  const isOurs = (node: ts.Node) => resolve(node.getSourceFile().fileName).startsWith(resolve('dist'));
  const exported = new Set<ts.Symbol>();
  const mentioned = new Set<ts.Symbol>();

  const noteMentions = (node: ts.Node) => {
    const symbol = ts.isIdentifier(node) ? checker.getSymbolAtLocation(node) : undefined;
    const declaration = symbol && original(symbol).declarations?.[0];
    const isTopLevel =
      declaration && (ts.isSourceFile(declaration.parent) || ts.isVariableDeclaration(declaration));
    if (isTopLevel && isOurs(declaration)) mentioned.add(original(symbol));
    ts.forEachChild(node, noteMentions);
  };
  const describe = (symbol: ts.Symbol) => {
    symbol.declarations!.forEach(noteMentions);
    const text = symbol.declarations!.map((node) =>
      printer.printNode(ts.EmitHint.Unspecified, node, node.getSourceFile()),
    );
    return text
      .join('\n')
      .replaceAll(/^ *(private (?!constructor).*|#private;)\n/gm, '')
      .replaceAll(/^(export )?(declare )?/gm, '')
      .replaceAll(/^type .* = '.*$/gm, (union) => union.replaceAll(' | ', '\n    | '));
  };
  const byName = (a: ts.Symbol, b: ts.Symbol) => a.name.localeCompare(b.name, 'en');

  const sections = entries.map(({ name, file }) => {
    const symbols = checker
      .getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)!)!)
      .map(original);
    symbols.forEach((symbol) => exported.add(symbol));
    return `// ${name}\n\n${symbols.sort(byName).map(describe).join('\n')}`;
  });
  const reachable = new Map<ts.Symbol, string>();
  for (const symbol of mentioned) if (!exported.has(symbol)) reachable.set(symbol, describe(symbol));
  const unnamed = [...reachable.keys()].sort(byName).map((symbol) => reachable.get(symbol));
  sections.push(`// Not exported, but part of the types above\n\n${unnamed.join('\n')}`);

  // The build strips what is internal, which can leave a declaration that users cannot compile.
  const problems = program
    .getSourceFiles()
    .filter(isOurs)
    .flatMap((file) => program.getSemanticDiagnostics(file));
  expect(problems.map(({ file, messageText }) => [file?.fileName, messageText])).toEqual([]);
  await expect(`${sections.join('\n\n')}\n`).toMatchFileSnapshot('public-api.txt');
});
