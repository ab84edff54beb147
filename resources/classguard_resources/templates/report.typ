#let report = json("report.json")
#let (blue, green, red) = (rgb("#0072b2"), rgb("#00795a"), rgb("#b84f00"))
#let (ink, faint, rule, wash) = (rgb("#1c2530"), rgb("#566170"), rgb("#d5dbe2"), rgb("#f2f5f8"))
#set document(title: report.title)
#set page(paper: "a4", margin: (x: 2cm, top: 1.8cm, bottom: 2cm), footer: context text(faint, 7pt, {
  report.title
  h(1fr)
  counter(page).display("1 / 1", both: true)
}))
#set text(ink, font: "DejaVu Sans", size: 9pt)
#set par(leading: 0.65em, spacing: 1.1em)
#show heading: it => block(above: 2.2em, below: 1em, sticky: true, text(blue, 12pt, it.body))

// Typst breaks no word, so a long file name would run under whatever stands beside it.
#let breakable(body, from: 24) = {
  show regex("\\S{" + str(from) + ",}"): word => word.text.clusters().map(box).join()
  body
}

#show regex("--[a-z-]+|P ≥ [0-9.]+"): box // a flag or a level stays on one line

#let aside(body) = text(faint, 7.8pt, body)

#let tiles-of(part) = if part.tiles != () {
  grid(
    columns: (1fr,) * calc.max(part.tiles.len(), 2),
    column-gutter: 7pt,
    inset: (x: 8pt, y: 10pt),
    ..part.tiles.map(tile => grid.cell(fill: wash, stack(
      spacing: 6pt,
      text(if tile.count.len() > 7 { 11pt } else { 20pt }, strong(tile.count)),
      breakable(text(faint, 8pt, tile.total), from: 18),
      breakable(text(8pt, strong(tile.caption)), from: 16),
    ))),
  )
}

#let scope-of(part) = block(breakable: false, above: 1.8em, grid(
  columns: (1fr, 1fr),
  column-gutter: 16pt,
  ..(("What it covers", green, "✓", part.covered), ("What it does not cover", red, "✕", part.not_covered)).map(
    ((title, colour, mark, lines)) => grid.cell(stroke: (top: 1.5pt + colour), inset: (top: 8pt), {
      par(text(colour, strong(title)))
      list(marker: text(colour, mark), spacing: 0.9em, tight: false, ..lines)
    }),
  ),
))

#let grid-of(part) = {
  let width = if part.headings == () { 2 } else { part.headings.len() }
  block(above: 1.6em, below: 0.7em, sticky: true, strong(part.caption))
  set text(size: if width > 8 { 7pt } else { 7.8pt })
  let drawn(spare) = breakable(from: if part.headings == () { 65 } else { 24 }, table(
    columns: if part.headings == () { (auto, 1fr) } else { (auto,) * width },
    align: (x, _) => horizon + if x < part.labels { left } else { right },
    inset: (x: if width > 8 { 4pt } else { 6pt } + spare, y: 3.6pt),
    fill: (_, y) => if y - 1 in part.bold { blue.lighten(88%) } else if y == 0 and part.headings != () { wash },
    stroke: none,
    table.hline(stroke: 0.6pt + faint),
    ..if part.headings != () { (table.header(..part.headings.map(strong), table.hline(stroke: 0.5pt + rule)),) },
    ..part.rows.enumerate().map(((line, row)) => {
      if line in part.rules { (table.hline(stroke: 0.5pt + rule),) }
      if line in part.bold { row.map(strong) } else { row }
    }).flatten(),
    table.hline(stroke: 0.6pt + faint),
  ))
  // What the table leaves of the page's width goes into the cells' margins.
  block(breakable: part.rows.len() > 14, context {
    let spare = 17cm - 1pt - measure(drawn(0pt)).width
    drawn(if part.headings == () { 0pt } else { calc.max(0pt, spare) / (2 * width) })
  })
}

#let picture-of(picture, side, size, first, second) = block(breakable: false, width: 100%, stack(
  spacing: 4pt,
  align(center, image(picture.content, width: side, height: side, fit: "contain")),
  align(center, breakable(text(size, first + linebreak() + text(faint, second)), from: 14)),
))

#let sheet-of(part) = grid(
  columns: (1fr,) * 6,
  column-gutter: 7pt,
  row-gutter: 10pt,
  ..part.pictures.map(picture => picture-of(picture, 2.6cm, 6pt, picture.caption, picture.title)),
)

#let case-of(part) = block(breakable: false, width: 100%, inset: (bottom: 8pt), stroke: (bottom: 0.5pt + rule), grid(
  columns: (1fr,) + (2.7cm,) * part.pictures.len(),
  gutter: 7pt,
  breakable(text(8.2pt, {
    par(strong(part.title))
    par(part.verdict)
    if part.note != "" { par(emph("Note: " + part.note)) }
  })),
  ..part.pictures.map(picture => picture-of(picture, 2.7cm, 7pt, picture.title, picture.caption)),
))

#let block-of(part) = if part.kind == "grid" {
  grid-of(part)
} else if part.kind == "tiles" {
  tiles-of(part)
} else if part.kind == "scope" {
  scope-of(part)
} else if part.kind == "sheet" {
  sheet-of(part)
} else if part.kind == "case" {
  case-of(part)
} else if part.kind == "chart" {
  block(breakable: false, above: 1.4em, image(part.file, width: 100%) + aside(part.caption))
} else {
  breakable(from: 48, if part.kind == "lead" {
    block(below: 1.6em, text(12pt, strong(part.text)))
  } else if part.kind == "aside" {
    par(aside(part.text))
  } else if part.kind == "warning" {
    block(width: 100%, fill: rgb("#fdf1e8"), stroke: (left: 3pt + red), inset: 7pt, text(8.2pt, part.text))
  } else if part.kind == "code" {
    block(width: 100%, fill: wash, inset: 7pt, text(font: "DejaVu Sans Mono", 7.5pt, part.text))
  } else {
    par(part.text)
  })
}

#block(width: 100%, inset: (bottom: 9pt), stroke: (bottom: 2pt + blue), {
  text(20pt, strong(report.title))
  h(1fr)
  aside(report.subtitle)
})

#for section in report.sections {
  heading(section.title)
  for (part, next) in section.blocks.zip(section.blocks.slice(1) + ((:),)) {
    // What introduces some pictures stays on their page.
    if "text" in part and "pictures" in next { block(sticky: true, block-of(part)) } else { block-of(part) }
  }
  if section.own_page and section.blocks.any(part => part.kind == "chart") { pagebreak(weak: true) }
}
