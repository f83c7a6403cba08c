"""G2P rules for European languages, mapped to the nearest inventory phonemes."""

from unchoir.engine.guides.g2p.rules import G2pRules

# fmt: off
SPANISH_RULES = G2pRules(
    {
        "ch": "ch", "ll": "y", "ñ": "n y", "h": "", "j": "h", "v": "b", "z": "s",
        "c(?=[eií])": "s", "qu": "k", "g(?=[eií])": "h", "gu(?=[eií])": "g", "n(?=[gq]|c[aou])": "ng",
        "a[iy](?!V)": "ay", "e[iy](?!V)": "ey", "o[iy](?!V)": "oy", "au": "aw",
        "[iy](?=V)": "y", "[uü](?=V)": "w", "[íy]": "i", "[úü]": "u",
    },
    accented="ñíúü",
)

ITALIAN_RULES = G2pRules(
    {
        "sci(?=V)|sc(?=[eiì])": "sh", "c?ci(?=V)|c?c(?=[eiì])": "ch", "g?gi(?=V)|g?g(?=[eiì])": "jh",
        "gli(?=V)|gl(?=i)": "l y", "gn": "n y", "c?qu": "k w", "h": "", "z+": "ts", "j": "y",
        "(?<=V)s(?=V)|s(?=[bdglmnrv])": "z",
        # In "mio", "sia", "tuo" and "lui" the first vowel carries the note.
        "(?<=^C)i(?=[aeo]$)": "i", "(?<=^C)u(?=[aeio]$)": "u",
        "i(?=V)": "y", "u(?=V)": "w", "[ìy]": "i",
    },
    accented="ì",
)

LATIN_RULES = G2pRules(
    {
        "xc(?=[eiy]|ae|oe)": "k sh", "sc(?=[eiy]|ae|oe)": "sh",
        "c?c(?=[eiy]|ae|oe)": "ch", "g(?=[eiy]|ae|oe)": "jh",
        "(?<=V)h(?=i)": "k", "ph": "f", "h": "", "gn": "n y", "qu": "k w", "ngu(?=V)": "ng g w",
        "(?<![stx])t(?=iV)": "ts", "(?<=V)s(?=V)": "z", "z": "d z",
        "ae|oe": "e", "ë": "e", "au": "aw", "j|^i(?=V)|(?<=V)i(?=V)": "y", "y": "i",
    },
    accented="ë",
)

GERMAN_RULES = G2pRules(
    {
        "tsch": "ch", "sch|^s(?=[pt])|(?<=^[bg]e)s(?=[pt])|(?<=^ver)s(?=[pt])": "sh",
        "chs": "k s", "(?<=[aou])(?<!eu)(?<!äu)ch": "h", "^ch(?=[orl])": "k", "ch": "sh", "ig$": "ih sh",
        "ck": "k", "ph": "f", "th|dt": "t", "qu": "k v", "ng": "ng", "n(?=k)": "ng", "t?z|t(?=ion)": "ts",
        "ss": "s", "(?<![bcfgkpt])s(?=V)": "z", "v": "f", "w": "v", "j": "y",
        "b(?=s?t?$)": "p", "d(?=s?$)": "t", "g(?=s?t?$)": "k",
        "[ae][iy]": "ay", "[eä]u": "oy", "au": "aw", "ie": "i", "aa": "a", "ee": "e", "oo": "o",
        "(?<=^[bg]e)h": "h", "(?<=V)h": "", "(?<=..)er$": "ax", "(?<=..)e(?=[lmnst]?$)": "ax",
        "i(?=[^aeiouh]C)": "ih", "ä|ae": "e", "ö|oe": "er", "ü|ue|y": "ih",
    },
    accented="äöü",
)

# The inventory has no nasal vowels, so each is its oral vowel.
_NASAL = "[mn](?![aeiouyéèêmnh])"
FRENCH_RULES = G2pRules(
    {
        "(?:^|(?<=^[cn]))est$|^e[st]$|(?<=^[cdlmst])es$": "e", "^eu[est]?$": "ih", "^y$": "i",
        "(?:(?<=^C)|(?<=^qu))e$": "ax", "(?<=...)e[rz]$|ets?$|aient$": "e", "es?$": "",
        "(?:[dpt]s?|[sxz])$|(?<=n)[cg]s?$": "",
        "(?<=^[mv])ill(?=e)": "i l", "ail(?:l|s?$)": "ay", "eil(?:l|s?$)": "ey",
        "(?<=[eo]u)(?:ill|ils?$)": "y", "ill": "i y",
        "oin(?!V)": "w ae", "(?<=[iéy])en(?=[st]?$)": "ae", f"[ae]?[iy]{_NASAL}|u{_NASAL}": "ae",
        f"[ae]{_NASAL}|e(?=mm)": "a", f"o{_NASAL}": "o",
        "e?au": "o", "oy(?=V)": "w a y", "o[iy]": "w a", "ou(?=[aié])": "w", "ou": "u", "o?eu": "er",
        "ay(?=V)": "e y", "[ae][iy]|[éèê]": "e", "u(?=i)": "w", "u": "ih", "ï": "i",
        "(?<=[bcdfgptv][lr])i": "i", "i(?=es?$)": "i", "[iy](?=V)": "y", "y": "i",
        "e(?=[bcdfgptv][lr]V|chV|gnV|CV)": "ax",
        "ch(?=[lr])|c?qu": "k", "ch": "sh", "ph": "f", "h": "", "gn": "n y", "gu(?=[eiéèê])": "g",
        "cc(?=[eiéèê])": "k s", "s?c(?=[eiyéèê])|ç|(?<!s)t(?=ion)": "s", "ge(?=[ao])|g(?=[eiyéèê])": "zh",
        "(?<=V)s(?=V)": "z",
    },
    accented="éèêïç",
)

PORTUGUESE_RULES = G2pRules(
    {
        "ch|^x|(?<=Vi)x": "sh", "lh": "l y", "nh": "n y", "h": "", "^r|rr": "h",
        "s?c(?=[eiéêí])|ç|z$": "s", "g(?=[eiéêí])": "zh", "qu(?=[eiéêí])": "k", "gu(?=[eiéêí])": "g",
        "(?<=V)s(?=V|[bdglmnv])|(?<=^e)x(?=V)": "z", "(?<=[gq])u(?=V)": "w",
        "ão|am$|au|al(?!V|h)": "aw", "ãe|ai": "ay", "õe|oi": "oy", "[eé]i|[eéê]m$": "ey", "ou": "ow",
        "(?<=[eé])u|(?<=V)l(?!V)": "w", "(?<=u)i": "y", "m$": "ng", "n(?=[gq]|c[aou])": "ng",
        "o(?=s?$)": "u", "e(?=s?$)": "i", "ã": "ax", "[éê]": "e", "[óôõ]": "o", "[íy]": "i",
    },
    accented="ãõçéêíóô",
)

TURKISH_RULES = G2pRules(
    {"c": "jh", "ç": "ch", "ş": "sh", "j": "zh", "ğ": "", "ı": "ax", "ö": "er", "ü": "ih"},
    accented="çşğıöü",
)
# fmt: on
