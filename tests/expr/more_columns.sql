-- Further columns for the table of the filter cases. A trigger fills them as fill() inserts its rows.
CREATE EXTENSION citext;
CREATE EXTENSION ltree;
CREATE TYPE floatrange AS RANGE (subtype = float8);
CREATE TYPE stay AS RANGE (subtype = timestamptz);
CREATE TYPE place AS (city text, zip integer);
CREATE TYPE person AS (name text, born timestamptz, m mood, home place, marks integer[], spot point, paid money);
ALTER TABLE t
    ADD mail citext, ADD mails citext[], ADD path ltree, ADD paths ltree[], ADD query lquery, ADD cash money,
    ADD ttz timetz, ADD bits bit(4), ADD vbits varbit, ADD mac macaddr, ADD mac8 macaddr8, ADD jp jsonpath,
    ADD ri int4range, ADD rl int8range, ADD rn numrange, ADD rd daterange, ADD rts tsrange, ADD rtz tstzrange,
    ADD mi int4multirange, ADD mn nummultirange, ADD md datemultirange, ADD rf floatrange, ADD rs stay,
    ADD who person, ADD places place[], ADD boxes box[], ADD zone text;

CREATE FUNCTION fill_more() RETURNS trigger LANGUAGE plpgsql AS $fill$
DECLARE
    g integer := NEW.id;
BEGIN
    NEW.mail := pick(g, 5, 'Ann@Example.com', 'abc', 'ABC', 'a', 'B', '', 'naÏve', 'a_C', NULL);
    NEW.mails := pick(g, 7, '{}', '{ABC,b}', '{A,NULL}', NULL);
    NEW.path := pick(g, 11, '', 'a', 'a.b', 'a.b.c', 'a.bc', 'A.b_c.a.b', 'b.a', 'a_b', NULL);
    NEW.paths := pick(g, 13, '{}', '{a.b}', '{a.b.c,a.b.d}', '{b,NULL}', '{{a},{b}}', NULL);
    NEW.query := pick(g, 17, '*', 'a.*', '*.b.*{,1}', '!a.*', 'a@.b*.*', NULL);
    NEW.cash := pick(g, 19, '0', '0.01', '5', '-19.99', '1234567.89', '92233720368547758.07', NULL);
    NEW.ttz := pick(g, 23, '00:00+00', '12:00+00', '07:00-05', '09:30:00.5+05:30', '24:00-15:59', NULL);
    NEW.bits := pick(g, 29, '0000', '1010', '0001', '1111', NULL);
    NEW.vbits := pick(g, 31, '', '1', '10', '1010', '101100111', '01111111111111111111111111111111', NULL);
    NEW.mac := pick(g, 37, '08:00:2b:01:02:03', '08:00:2b:00:00:00', 'ff:ff:ff:ff:ff:ff', NULL);
    NEW.mac8 := pick(g, 41, '08:00:2b:01:02:03', '08:00:2b:01:02:03:04:05', 'ff:00:00:00:00:00:00:00', NULL);
    NEW.jp := pick(g, 43, '$', '$.k', 'strict $.n > 2', '$[*] ? (@ == 2)', '-$.n * (2 + 1)', '$.**{1 to last}', NULL);
    NEW.ri := pick(g, 47, 'empty', '(,)', '[1,5)', '[5,9)', '[3,4)', '(,1)', '[42,)', NULL);
    NEW.rl := pick(g, 53, 'empty', '[0,43)', '[42,2147483649)', '(,0)', NULL);
    NEW.rn := pick(g, 59, 'empty', '[0,1.5]', '(1.50,42)', '[1.5,1.5]', '(,0)', '(-2.5,)', NULL);
    NEW.rd := pick(g, 61, 'empty', '[2024-01-31,2024-02-29)', '[2024-02-29,infinity]', '(-infinity,2000-01-01)', NULL);
    NEW.rts := pick(g, 67, 'empty', '[2024-01-31,2024-02-29]', '(2024-02-29,)', NULL);
    NEW.rtz := pick(g, 71, 'empty', '[2024-02-29 00:00+00,2024-07-01 00:00+00)', '(,2024-02-29 00:00+00]', NULL);
    NEW.mi := pick(g, 73, '{}', '{(,)}', '{[1,3),[5,9)}', '{[0,1),[3,5),[42,)}', '{[1,5)}', NULL);
    NEW.mn := pick(g, 79, '{}', '{[0,1.5),(1.5,42]}', '{(,0),[1.5,1.5]}', NULL);
    NEW.md := pick(g, 83, '{}', '{[2000-01-01,2024-01-31),[2024-02-29,)}', NULL);
    NEW.rf := pick(g, 89, 'empty', '[0.1,1.5]', '(-Infinity,0)', '(1.5,NaN]', NULL);
    NEW.rs := pick(g, 97, 'empty', '[2024-02-29 00:00+00,2024-07-01 00:00+00)', NULL);
    NEW.who := pick(g, 101, '(,,,,,,)', '(abc,2024-02-29 00:00+00,ok,"(a,42)","{1,2,3}","(1,2)",5)',
                    '("a,""b\\",-infinity,sad,"(,)",{},,-1)', '("",,happy,"("""",1)",,,)', NULL);
    NEW.places := pick(g, 103, '{}', '{"(a,1)","(b c,)",NULL}', NULL);
    NEW.boxes := pick(g, 107, '{}', '{(1,1),(0,0);(3,3),(2,2)}', NULL);
    NEW.zone := pick(g, 109, 'UTC', 'America/New_York', 'europe/london', 'Australia/Lord_Howe', 'JST-9', NULL);
    RETURN NEW;
END
$fill$;
CREATE TRIGGER fill_more BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION fill_more();
