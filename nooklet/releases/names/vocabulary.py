"""The words for a season and an episode, as patterns over a name's plain form."""

# These come before their number: "Staffel 2", "Folge 5".
SEASON = (
    "seasons?|saisons?|staffeln?|stagion[ei]|temporadas?|temporades|seizoen(?:en)?|sez(?:on(?:ul|[aeiuy])?)?"
    "|s[äaæe]song?|kausi|[eé]vad|[rř]ada|сез(?:он[иы]?)?|σεζόν|κύκλος|ال?موسم|موسم|فصل|עונה|musim|mùa|ซีซั่น"
)
EPISODE = (
    "[eé]pisodes?|epis[oó]dios?|episodi|episod(?:ul|en)?|epiz[oó]d[ae]?|cap[ií]tulos?|cap[ií]tol|caps?"
    "|folgen?|aflevering(?:en)?|afl|avsnitt|afsnit|jakso|odcin(?:ek|ki)|odc|puntat[ae]|b[oö]l[uü]m|díl"
    "|сери[яий]|сері[яїй]|[эе]п[иі]зод[иы]?|выпуски?|випуск|επεισόδιο|الحلقة|حلقة|قسمت|פרק|tập|ตอนที่|ep[is]?"
)
# How each ASCII word of EPISODE begins. Looking for these first spares most names the search.
EPISODE_OPENINGS = "ep|cap|fol|af[ls]|avs|jak|odc|pun|bol"
# These mean other things too, so each counts only in a name that has the other half.
DOUBTFUL_SEASON = "(?<!')s|st|stag|stg|sn|se|sea|ser|seas|t|book|livre|libro|buch|volume|ph[aầ]n|s[eé]rie"
DOUBTFUL_EPISODE = "chapter|chapitre|capitolo|ch|del|deel|osa|tap|pt?a|e|f|aflev|серія|часть"

# These follow their number: "2. Sezon 5. Bölüm".
SEASON_AFTER = rf"{SEASON}|temp|série|(?<=[a-z] )series"
EPISODE_AFTER = (
    "b[oö]l[uü]m|blm|сери[яий]|сері[яїй]|выпуски?|випуск|эпизод|r[eé]sz|seri[yj]?a|seri[iy]|ser|сер|d[ií]l"
    "|[cč]ást|epizoda|puntata|odcinek|(?<=  )folge|(?:(?<=st )|(?<=nd )|(?<=rd )|(?<=th ))episode"
)
ORDINAL_ENDING = r"(?:st|nd|rd|th|[°^ao]|[dtrmv][ao]|e|er|[eè]re|[eè]me|-?(?:[йяе]|ая|ый|ой))"

# Where these open a name, a bare number counts bouts, rounds or matches.
SPORT = (
    "ufc|bellator|pfl|one (?:championship|fc|fight)|wwe|wwf|aew|njpw|nba|wnba|nfl|nhl|mlb|mls|ncaa[bf]?"
    "|afl|nrl|ipl|epl|uefa|fifa|premier league|champions league|bundesliga|la ?liga|serie a|ligue 1"
    "|formula ?(?:[123e]|one)|f1|moto ?(?:gp|[23])|nascar|indycar|wrc|wec|le mans|tour de france"
    "|giro d.?italia|super bowl|olympics|wimbledon|atp|wta|pga"
)
